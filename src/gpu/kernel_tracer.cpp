// Traces kernels in short windows. The driver loads this through CUDA_INJECTION64_PATH.
//
// CUPTI serves one subscriber, and PyTorch's profiler never asks twice. So that place is only tried, at each edge of a
// window, and never held. Nor is CUPTI ever detached, which crashed CUDA graphs before 12.6.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>

#include "base/guest_thread.hpp"
#include "events/clock.hpp"
#include "events/keep_errno.hpp"
#include "gpu/cupti.hpp"
#include "gpu/driver.hpp"
#include "gpu/hook_api.hpp"

namespace stallwatch::gpu {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstWindow = 3s;  // which start-up takes much of
constexpr auto kWindow = 1s;
constexpr auto kFirstRest = 2s;
constexpr auto kLongestRest = 59s;
constexpr auto kMostWaitedForWork = 2s;
constexpr std::size_t kBufferBytes = 1 << 20;
constexpr std::array kKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                            CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
                            CUPTI_ACTIVITY_KIND_RUNTIME,           CUPTI_ACTIVITY_KIND_DRIVER};

void decline(const std::string& why) { send_note(NoteKind::unseen, "kernels: " + why); }

class Tracer {
 public:
  // Never freed: CUPTI may call back to the last.
  static inline std::atomic<Tracer*> instance{nullptr};

  void start() {
    if (const std::string objection = cupti_.objection(); !objection.empty()) return decline(objection);
    if (!open_window()) return;
    send_note(NoteKind::hook, "cupti");
    std::atexit([] { instance.load()->finish(WindowEdge::closes); });
    if (!thread_.start([this] { keep_time(); })) close_window(WindowEdge::is_given_up);
  }

  void finish(WindowEdge edge) {
    if (getpid() != pid_ || is_finished_.exchange(true)) return;
    thread_.stop();
    if (is_open_) close_window(edge);
  }

 private:
  static void give_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
    // From malloc, so that a tool that takes over in mid-window and frees it does no harm.
    *buffer = static_cast<std::uint8_t*>(std::malloc(kBufferBytes));
    *size = *buffer != nullptr ? kBufferBytes : 0;
    *most_records = 0;
    instance.load()->buffers_out_ += *buffer != nullptr ? 1 : 0;
  }

  static void take_buffer(CUcontext context, std::uint32_t stream, std::uint8_t* buffer, std::size_t,
                          std::size_t used) {
    Tracer& tracer = *instance.load();
    try {
      tracer.reader_.read({buffer, used});
      if (std::size_t dropped = 0;
          tracer.cupti_.count_dropped(context, stream, &dropped) == CUPTI_SUCCESS && dropped > 0)
        tracer.has_lost_records_ = true;
    } catch (const std::exception&) {
      tracer.has_lost_records_ = true;
    }
    std::free(buffer);
    --tracer.buffers_out_;
  }

  bool is_alone() {
    CUpti_SubscriberHandle place = nullptr;
    const CUptiResult status =
        cupti_.subscribe(&place, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
    if (status == CUPTI_SUCCESS) {
      cupti_.unsubscribe(place);
      return true;
    }
    decline(status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                ? "another profiler uses CUPTI, so stallwatch gave way; run without that one, or import its trace"
                : "CUPTI does not start (error " + std::to_string(status) + "); see stallwatch doctor");
    return false;
  }

  bool open_window() {
    if (!is_alone()) return false;
    has_lost_records_ = false;
    send_record(WindowRecord{.time = read_clock(CLOCK_REALTIME), .edge = WindowEdge::opens});
    cupti_.number_threads_by(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    CUptiResult status = cupti_.register_buffers(give_buffer, take_buffer);
    for (const auto kind : kKinds) status = status == CUPTI_SUCCESS ? cupti_.enable(kind) : status;
    is_open_ = true;
    if (status == CUPTI_SUCCESS) return true;
    decline("CUPTI refuses to trace (error " + std::to_string(status) + "); it may be newer than the driver");
    close_window(WindowEdge::is_given_up);
    return false;
  }

  // False if there are to be no more.
  bool close_window(WindowEdge edge) {
    is_open_ = false;
    const Nanos end = read_clock(CLOCK_REALTIME);
    // What is switched on is now the other tool's.
    if (!is_alone()) {
      send_record(WindowRecord{.time = end, .edge = WindowEdge::is_given_up});
      return false;
    }
    for (const auto kind : kKinds) cupti_.disable(kind);
    // A buffer comes back once the device has done all the work in it.
    const auto deadline = std::chrono::steady_clock::now() + kMostWaitedForWork;
    do {
      cupti_.flush(0);
    } while (buffers_out_ > 0 && std::chrono::steady_clock::now() < deadline && !is_finished_ && thread_.rest(20ms));
    cupti_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    cupti_.number_threads_by(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
    for (const int device : reader_.take_devices()) driver_.announce(device);
    if (has_lost_records_) decline("a window in which CUPTI dropped records was left out");
    send_record(WindowRecord{.time = end, .edge = has_lost_records_ ? WindowEdge::is_given_up : edge});
    return true;
  }

  void keep_time() noexcept {
    stallwatch_assist(kNoName);  // no stage of the job
    try {
      for (auto window = kFirstWindow, rest = kFirstRest;
           thread_.rest(window) && close_window(WindowEdge::closes) && thread_.rest(rest) && open_window();) {
        window = kWindow;
        rest = std::min(rest + (rest / 2), kLongestRest);
      }
    } catch (const std::exception&) {
      return;
    }
  }

  Cupti cupti_;
  Driver driver_;
  RecordReader reader_{cupti_};
  GuestThread thread_;
  pid_t pid_ = getpid();
  bool is_open_ = false;
  std::atomic<bool> is_finished_{false};
  std::atomic<bool> has_lost_records_{false};
  std::atomic<int> buffers_out_{0};
};

constinit std::atomic<bool> has_yielded{false};

}  // namespace
}  // namespace stallwatch::gpu

using namespace stallwatch;
using gpu::Tracer;

extern "C" STALLWATCH_API int InitializeInjection() {
  const KeepErrno keep;
  if (stallwatch_recording() == 0 || Tracer::instance != nullptr || gpu::has_yielded) return 1;
  try {
    Tracer::instance = new Tracer;
    Tracer::instance.load()->start();
  } catch (const std::exception&) {
    return 1;
  }
  return 1;
}

bool stallwatch_hook_try_cupti(char* objection, std::size_t room) noexcept {
  return std::snprintf(objection, room, "%s", gpu::Cupti().objection().c_str()) == 0;
}

void stallwatch_hook_yield_cupti() noexcept {
  gpu::has_yielded = true;
  try {
    if (Tracer* tracer = Tracer::instance) tracer->finish(WindowEdge::is_given_up);
  } catch (const std::exception&) {
    return;
  }
}
