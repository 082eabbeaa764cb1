// Times a training loop's phases on its device: an event goes into the stream at each change, and is read once the
// device has passed it.
#include <algorithm>
#include <cmath>
#include <new>
#include <utility>

#include "events/clock.hpp"
#include "gpu/driver.hpp"
#include "gpu/hook_api.hpp"

namespace stallwatch::gpu {
namespace {

// Short steps are timed only now and then, so that this takes at most a 2,000th of the time. The events cost the
// GPU about as much again.
constexpr Nanos kTimeForEachSpent = 2000;
constexpr Nanos kMostSaved = 2 * kMillisecond;
constexpr Nanos kMostOwed = 10 * kMillisecond;

class PhaseTimer {
 public:
  bool attach(CUstream stream) {
    stream_ = stream;
    if (driver_.current_context(&context_) != CUDA_SUCCESS || context_ == nullptr ||
        driver_.current_device(&device_) != CUDA_SUCCESS) {
      return false;
    }
    driver_.announce(device_);
    return true;
  }

  void end_step() { has_stepped_ = true; }

  void pause(bool is_paused) {
    is_paused_ = is_paused;
    is_timing_ = false;
  }

  void enter(Phase next) {
    mark(Blocked::no, 0, std::exchange(has_stepped_, false));
    phase_ = next;
  }

  void mark(Blocked blocked, Nanos blocked_ns, bool ends_step) {
    if (is_paused_ || (!is_timing_ && !ends_step)) return;
    const Nanos now = monotonic_now();
    saved_ = std::min(saved_ + ((now - std::exchange(saved_at_, now)) / kTimeForEachSpent), kMostSaved);
    if (!is_timing_ && saved_ <= 0) return;
    const bool was_timing = std::exchange(is_timing_, false);
    // While anything is captured into a graph, a query from a thread in the usual mode would break that capture.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (driver_.swap_capture_mode(&mode) != CUDA_SUCCESS) return;
    if (may_use_stream()) {
      read_passed_marks(now);
      is_timing_ = put_mark(
          {.host_ns = now, .blocked_ns = blocked_ns, .phase = phase_, .blocked = blocked, .is_timed = was_timing});
    }
    driver_.swap_capture_mode(&mode);
    const Nanos spent = monotonic_now() - now;
    stallwatch_hook_cost(std::min(spent, 50 * kMicrosecond));
    saved_ = std::max(saved_ - spent, -kMostOwed);
    is_timing_ = is_timing_ && saved_ > (ends_step && was_timing ? 0 : -kMostOwed);
  }

 private:
  // A mark is the end of a segment.
  struct Mark {
    Nanos host_ns = 0;
    Nanos blocked_ns = 0;
    Nanos least_lag_ns = 0;  // The device had not passed it that long after the host.
    Phase phase{};
    Blocked blocked{};
    bool is_timed = false;  // The mark before it is this segment's start.
    bool found_idle = false;
  };

  static constexpr std::size_t kMarks = 256;

  [[nodiscard]] bool may_use_stream() const {
    CUcontext context = nullptr;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    return driver_.current_context(&context) == CUDA_SUCCESS && context == context_ &&
           driver_.is_capturing(stream_, &capture) == CUDA_SUCCESS && capture == CU_STREAM_CAPTURE_STATUS_NONE;
  }

  bool put_mark(Mark mark) {
    if (put_ - read_ + 1 == kMarks) return false;
    CUevent& event = events_[put_ % kMarks];
    if (event == nullptr && driver_.create_event(&event, CU_EVENT_DEFAULT) != CUDA_SUCCESS) return false;
    mark.found_idle = driver_.query_stream(stream_) == CUDA_SUCCESS;
    if (driver_.record_event(event, stream_) != CUDA_SUCCESS) return false;
    marks_[put_++ % kMarks] = mark;
    return true;
  }

  void read_passed_marks(Nanos now) {
    for (; read_ < put_; ++read_) {
      Mark& mark = marks_[read_ % kMarks];
      if (driver_.query_event(events_[read_ % kMarks]) != CUDA_SUCCESS) {
        mark.least_lag_ns = now - mark.host_ns;
        return;
      }
      const std::size_t before = (read_ - 1) % kMarks;
      float milliseconds = 0;
      if (read_ == 0 || driver_.time_between(&milliseconds, events_[before], events_[read_ % kMarks]) != CUDA_SUCCESS)
        continue;
      const Nanos device_ns = std::llround(static_cast<double>(milliseconds) * kMillisecond);
      // The two clocks need no lining up: the lag is 0 whenever the stream is empty, and follows from there.
      const Nanos host_ns = mark.host_ns - marks_[before].host_ns;
      lag_ns_ = mark.found_idle ? 0 : std::max(lag_ns_ + device_ns - host_ns, mark.least_lag_ns);
      if (!mark.is_timed) continue;
      send_record(SegmentRecord{.device_ns = device_ns,
                                .backlog_ns = lag_ns_,
                                .blocked_ns = mark.blocked_ns,
                                .device = device_,
                                .phase = mark.phase,
                                .blocked = mark.blocked});
    }
  }

  Driver driver_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUdevice device_ = 0;
  std::array<CUevent, kMarks> events_{};
  std::array<Mark, kMarks> marks_{};
  std::size_t put_ = 0;
  std::size_t read_ = 0;
  Nanos lag_ns_ = 0;
  Nanos saved_ = kMostSaved;
  Nanos saved_at_ = monotonic_now();
  Phase phase_ = Phase::backward;
  bool has_stepped_ = false;
  bool is_timing_ = false;
  bool is_paused_ = false;
};

PhaseTimer* timer = nullptr;

}  // namespace
}  // namespace stallwatch::gpu

using namespace stallwatch;
using gpu::timer;

bool stallwatch_hook_time_stream(void* stream) noexcept {
  stallwatch_hook_forget_stream();
  timer = new (std::nothrow) gpu::PhaseTimer;
  if (timer != nullptr && !timer->attach(static_cast<CUstream>(stream))) stallwatch_hook_forget_stream();
  return timer != nullptr;
}

void stallwatch_hook_device_phase(Phase next) noexcept {
  if (timer != nullptr && stallwatch_recording() != 0) timer->enter(next);
}

void stallwatch_hook_device_step() noexcept {
  if (timer != nullptr) timer->end_step();
}

void stallwatch_hook_device_blocked(Blocked why, Nanos duration) noexcept {
  if (timer != nullptr) timer->mark(why, duration, false);
}

void stallwatch_hook_pause_timing(bool is_paused) noexcept {
  if (timer != nullptr) timer->pause(is_paused);
}

void stallwatch_hook_forget_stream() noexcept { delete std::exchange(timer, nullptr); }
