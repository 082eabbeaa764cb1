// Traces kernels in short windows. The driver loads this through CUDA_INJECTION64_PATH.
//
// CUPTI allows one subscriber, and PyTorch's profiler does not retry. So the subscription is only tested at each edge
// of a window, and never held. CUPTI is never detached either, because that crashed CUDA graphs before 12.6.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>

#include "base/background_thread.hpp"
#include "events/clock.hpp"
#include "events/keep_errno.hpp"
#include "gpu/cupti.hpp"
#include "gpu/driver.hpp"
#include "gpu/hook_api.hpp"

namespace stallwatch::gpu {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstWindow = 3s;  // The first window is longer because start-up takes much of it.
constexpr auto kWindow = 1s;
constexpr auto kFirstPause = 2s;
constexpr auto kLongestPause = 59s;
constexpr auto kMostWaitedForWork = 2s;
constexpr std::size_t kBufferBytes = 1 << 20;
constexpr std::array kKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                            CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
                            CUPTI_ACTIVITY_KIND_RUNTIME,           CUPTI_ACTIVITY_KIND_DRIVER};

void note_not_traced(const std::string& why) { send_note(NoteKind::unseen, "kernels: " + why); }

class Tracer {
 public:
  // The tracer is never freed, because CUPTI may call back until the process exits.
  static inline std::atomic<Tracer*> instance{nullptr};

  void start() {
    if (const std::string reason = cupti_.unavailable_reason(); !reason.empty()) return note_not_traced(reason);
    if (!open_window()) return;
    send_note(NoteKind::hook, "cupti");
    std::atexit([] { instance.load()->finish(WindowEdge::closes); });
    if (!thread_.start([this] { run_windows(); })) close_window(WindowEdge::is_given_up);
  }

  void finish(WindowEdge edge) {
    if (getpid() != pid_ || is_finished_.exchange(true)) return;
    thread_.stop();
    if (is_open_) close_window(edge);
  }

 private:
  static void give_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
    // The buffer comes from malloc, so that a tool that takes over in mid-window can safely free it.
    *buffer = static_cast<std::uint8_t*>(std::malloc(kBufferBytes));
    *size = *buffer != nullptr ? kBufferBytes : 0;
    *most_records = 0;
    instance.load()->buffers_out_ += *buffer != nullptr ? 1 : 0;
  }

  static void take_buffer(CUcontext context, std::uint32_t stream, std::uint8_t* buffer, std::size_t,
                          std::size_t used) {
    Tracer& tracer = *instance.load();
    try {
      // Only a forced flush returns work that has not run. Otherwise CUPTI had no device memory left for its times.
      if (!tracer.reader_.read({buffer, used}) && !tracer.is_forcing_) tracer.has_lost_records_ = true;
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
    note_not_traced(status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
                        ? "another profiler is using CUPTI, so stallwatch did not trace them. Run without that "
                          "profiler, or import its trace"
                        : "CUPTI failed to start (error " + std::to_string(status) + "); see stallwatch doctor");
    return false;
  }

  bool open_window() {
    if (!is_alone()) return false;
    has_lost_records_ = false;
    reader_.begin_window();
    send_record(WindowRecord{.time = read_clock(CLOCK_REALTIME), .edge = WindowEdge::opens});
    cupti_.number_threads_by(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    CUptiResult status = cupti_.register_buffers(give_buffer, take_buffer);
    for (const auto kind : kKinds) status = status == CUPTI_SUCCESS ? cupti_.enable(kind) : status;
    is_open_ = true;
    if (status == CUPTI_SUCCESS) {
      // Each launch of a graph is then one record, where its kernels would be too many for a window.
      cupti_.enable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
      cupti_.mute_unread_calls();
    }
    if (status == CUPTI_SUCCESS) return true;
    note_not_traced("CUPTI failed to enable tracing (error " + std::to_string(status) +
                    "); it may be newer than the driver");
    close_window(WindowEdge::is_given_up);
    return false;
  }

  // Returns false if no more windows may be opened.
  bool close_window(WindowEdge edge) {
    is_open_ = false;
    const Nanos end = read_clock(CLOCK_REALTIME);
    // Leave the activities enabled, since they now belong to the other tool.
    if (!is_alone()) {
      send_record(WindowRecord{.time = end, .edge = WindowEdge::is_given_up});
      return false;
    }
    for (const auto kind : kKinds) cupti_.disable(kind);
    cupti_.disable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
    // CUPTI returns a buffer only once the device has finished all the work in it.
    const auto deadline = std::chrono::steady_clock::now() + kMostWaitedForWork;
    do {
      cupti_.flush(0);
    } while (buffers_out_ > 0 && std::chrono::steady_clock::now() < deadline && !is_finished_ &&
             thread_.sleep_for(20ms));
    is_forcing_ = true;
    cupti_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    is_forcing_ = false;
    cupti_.number_threads_by(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
    for (const int device : reader_.take_devices()) driver_.announce(device);
    if (has_lost_records_) note_not_traced("one window was discarded, because CUPTI dropped records in it");
    send_record(WindowRecord{.time = end, .edge = has_lost_records_ ? WindowEdge::is_given_up : edge});
    return true;
  }

  void run_windows() noexcept {
    stallwatch_assist(kNoName);  // This thread is not a stage of the job.
    try {
      for (auto window = kFirstWindow, rest = kFirstPause;
           thread_.sleep_for(window) && close_window(WindowEdge::closes) && thread_.sleep_for(rest) && open_window();) {
        window = kWindow;
        rest = std::min(rest + (rest / 2), kLongestPause);
      }
    } catch (const std::exception&) {
      return;
    }
  }

  Cupti cupti_;
  Driver driver_;
  RecordReader reader_{cupti_};
  BackgroundThread thread_;
  pid_t pid_ = getpid();
  bool is_open_ = false;
  std::atomic<bool> is_finished_{false};
  std::atomic<bool> has_lost_records_{false};
  std::atomic<bool> is_forcing_{false};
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

bool stallwatch_hook_try_cupti(char* reason, std::size_t room) noexcept {
  return std::snprintf(reason, room, "%s", gpu::Cupti().unavailable_reason().c_str()) == 0;
}

void stallwatch_hook_yield_cupti() noexcept {
  gpu::has_yielded = true;
  try {
    if (Tracer* tracer = Tracer::instance) tracer->finish(WindowEdge::is_given_up);
  } catch (const std::exception&) {
    return;
  }
}
