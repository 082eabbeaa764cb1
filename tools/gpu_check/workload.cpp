// CUDA programs of known behaviour: workload SHAPE SECONDS. It needs only the driver, and prints what it did as JSON.
#include <cuda.h>
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#undef cuEventElapsedTime  // the older name, which every driver has
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent from, CUevent to);

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// As C++ would name `spin(long)`, and as NCCL names its kernels.
constexpr const char* kSpin = "_Z4spinl";
constexpr const char* kExchange = "ncclDevKernel_pretended";

void check(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  std::fprintf(stderr, "workload: CUDA error %d\n", status);
  std::exit(1);
}

// A kernel that takes as many nanoseconds as its argument says.
CUfunction load_kernel(const char* name) {
  const std::string text =
      std::string(".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry ") + name + R"((.param .u64 time) {
  .reg .u64 now, end, length;
  .reg .pred is_early;
  ld.param.u64 length, [time];
  mov.u64 now, %globaltimer;
  add.u64 end, now, length;
again:
  mov.u64 now, %globaltimer;
  setp.lt.u64 is_early, now, end;
  @is_early bra again;
  ret;
})";
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(cuModuleLoadData(&module, text.c_str()));
  check(cuModuleGetFunction(&function, module, name));
  return function;
}

void compute(std::chrono::nanoseconds time) {
  for (const auto end = Clock::now() + time; Clock::now() < end;) {
  }
}

// Another profiler, which counts the kernels that CUPTI shows it.
class Profiler {
 public:
  static inline std::atomic<long> kernels{0};

  static void start() {
    CUpti_SubscriberHandle subscriber = nullptr;
    CUptiResult status = find<decltype(cuptiSubscribe)>("cuptiSubscribe")(
        &subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
    if (status == CUPTI_SUCCESS)
      status = find<decltype(cuptiActivityRegisterCallbacks)>("cuptiActivityRegisterCallbacks")(give, take);
    if (status == CUPTI_SUCCESS)
      status = find<decltype(cuptiActivityEnable)>("cuptiActivityEnable")(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    check(static_cast<CUresult>(status));
  }

  static void flush() {
    find<decltype(cuptiActivityFlushAll)>("cuptiActivityFlushAll")(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }

 private:
  template <class Function>
  static Function* find(const char* name) {
    // The one that is loaded already, else the one that check.py brings.
    void* library = dlopen("libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);
    if (library == nullptr) library = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
    if (library == nullptr) library = dlopen("libcupti.so.12", RTLD_NOW);
    if (library == nullptr) library = dlopen("libcupti.so.13", RTLD_NOW);
    if (library == nullptr) check(CUDA_ERROR_NOT_FOUND);
    return reinterpret_cast<Function*>(dlsym(library, name));
  }

  static void give(std::uint8_t** buffer, std::size_t* size, std::size_t* most) {
    *buffer = static_cast<std::uint8_t*>(std::malloc(*size = 1 << 20));
    *most = 0;
  }

  static void take(CUcontext, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t used) {
    static auto* const next = find<decltype(cuptiActivityGetNextRecord)>("cuptiActivityGetNextRecord");
    for (CUpti_Activity* record = nullptr; next(buffer, used, &record) == CUPTI_SUCCESS;)
      kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? 1 : 0;
    std::free(buffer);
  }
};

class Workload {
 public:
  Workload() {
    check(cuMemAlloc(&on_device_, on_host_.size()));
    check(cuStreamCreate(&side_, CU_STREAM_NON_BLOCKING));
    check(cuEventCreate(&begin_, CU_EVENT_DEFAULT));
    check(cuEventCreate(&end_, CU_EVENT_DEFAULT));
  }

  void step(std::string_view shape) {
    nvtxRangePushA("step");
    if (shape == "sync") {
      launch(spin_, 4ms);
      check(cuStreamSynchronize(nullptr));
      compute(3ms);
    } else if (shape == "launch") {
      launch(spin_, 5us);
      compute(100us);
    } else if (shape == "transfer") {
      check(cuMemcpyHtoD(on_device_, on_host_.data(), on_host_.size()));
      launch(spin_, 1ms);
    } else if (shape == "communication") {
      launch(spin_, 2ms);
      launch(exchange_, 2ms);
    } else if (shape == "overlap") {
      launch(spin_, 2ms);
      launch(exchange_, 2ms, side_);
      check(cuStreamSynchronize(side_));
      check(cuStreamSynchronize(nullptr));
    } else if (shape == "graph") {
      replay_graph();
    } else {
      if (CUdeviceptr lost = 0; shape == "leak") check(cuMemAlloc(&lost, 4 << 20));
      keep_busy();
    }
    nvtxRangePop();
  }

  long kernels = 0;
  double event_ms = 0;

 private:
  void launch(CUfunction kernel, std::chrono::nanoseconds time, CUstream stream = nullptr) {
    long nanoseconds = time.count();
    void* argument = &nanoseconds;
    check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, &argument, nullptr));
    ++kernels;
  }

  void replay_graph() {
    if (graph_ == nullptr) {
      CUgraph captured = nullptr;
      check(cuStreamBeginCapture(side_, CU_STREAM_CAPTURE_MODE_GLOBAL));
      for (int i = 0; i < 500; ++i) launch(spin_, 10us, side_);
      check(cuStreamEndCapture(side_, &captured));
      check(cuGraphInstantiateWithFlags(&graph_, captured, 0));
    }
    check(cuGraphLaunch(graph_, side_));
    check(cuStreamSynchronize(side_));
  }

  void keep_busy() {
    check(cuEventRecord(begin_, nullptr));
    for (int i = 0; i < 10; ++i) launch(spin_, 2ms);
    check(cuEventRecord(end_, nullptr));
    check(cuStreamSynchronize(nullptr));
    float milliseconds = 0;
    check(cuEventElapsedTime(&milliseconds, begin_, end_));
    event_ms += milliseconds;
  }

  CUfunction spin_ = load_kernel(kSpin);
  CUfunction exchange_ = load_kernel(kExchange);
  std::vector<char> on_host_ = std::vector<char>(64 << 20, 1);
  CUdeviceptr on_device_ = 0;
  CUstream side_ = nullptr;
  CUgraphExec graph_ = nullptr;
  CUevent begin_ = nullptr;
  CUevent end_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs(
        "usage: workload busy|sync|launch|transfer|communication|overlap|graph|leak|profiler_before|profiler_after "
        "SECONDS\n",
        stderr);
    return 2;
  }
  const std::string_view shape = argv[1];
  if (shape == "profiler_before") Profiler::start();
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  Workload workload;
  if (shape == "profiler_after") Profiler::start();

  long steps = 0;
  for (const auto end = Clock::now() + std::chrono::duration<double>(std::strtod(argv[2], nullptr)); Clock::now() < end;
       ++steps)
    workload.step(shape);
  check(cuStreamSynchronize(nullptr));
  if (shape.starts_with("profiler")) Profiler::flush();
  std::printf(R"({"steps": %ld, "kernels": %ld, "event_ms": %.3f, "profiled": %ld})"
              "\n",
              steps, workload.kernels, workload.event_ms, Profiler::kernels.load());
}
