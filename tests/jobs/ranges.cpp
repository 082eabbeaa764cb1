// Marks ranges in every way that NVTX offers, and prints what the calls return.
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <thread>

namespace {

void rest() { std::this_thread::sleep_for(std::chrono::milliseconds(10)); }

nvtxEventAttributes_t saying(nvtxMessageType_t type, nvtxMessageValue_t message) {
  return {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = type, .message = message};
}

}  // namespace

int main() {
  std::printf("%d\n", nvtxRangePushA("outer"));
  nvtxRangePushW(L"breit ü");
  rest();
  std::printf("%d\n", nvtxRangePop());

  // Each domain nests by itself.
  nvtxDomainHandle_t domain = nvtxDomainCreateA("decoder");
  const auto registered =
      saying(NVTX_MESSAGE_TYPE_REGISTERED, {.registered = nvtxDomainRegisterStringA(domain, "outer")});
  nvtxDomainRangePushEx(domain, &registered);
  nvtxRangePop();
  rest();
  rest();
  nvtxDomainRangePop(domain);
  nvtxRangePop();  // one too many

  const auto plain = saying(NVTX_MESSAGE_TYPE_ASCII, {.ascii = "request"});
  const nvtxRangeId_t request = nvtxDomainRangeStartEx(domain, &plain);
  nvtxRangeStartA("never ended");
  rest();
  std::thread([&] { nvtxDomainRangeEnd(domain, request); }).join();

  std::fflush(stdout);
  if (fork() == 0) {
    nvtxRangePushA("in a fork");
    nvtxRangePop();
    _exit(0);
  }
  wait(nullptr);
  for (int step = 0; step < 20'000; ++step) {
    nvtxRangePushA(("step " + std::to_string(step)).c_str());
    nvtxRangePop();
  }
  nvtxRangePushA("late");
  nvtxRangePop();
}
