// Attributes a device's idle time to what its host was doing.
#pragma once

#include <algorithm>
#include <optional>

#include "timeline/device/device_totals.hpp"

namespace stallwatch {

constexpr bool launches_the_model(Phase phase) {
  return phase == Phase::forward || phase == Phase::backward || phase == Phase::optimizer || phase == Phase::evaluation;
}

class IdleMeter {
 public:
  // The host was blocked this long while the device worked. Unblocked, it would have got that far ahead.
  void blocked(Nanos time) { lead_lost_ns_ = std::max(lead_lost_ns_, time); }

  // The host was doing its own work. A synchronization costs the lesser of the wait and the work that follows it.
  void host_works(DeviceTotals& device, Idle otherwise, Phase phase, Nanos time) {
    const Nanos for_sync = std::min(time, lead_lost_ns_);
    lead_lost_ns_ -= for_sync;
    device.idle_ns[index_of(Idle::sync)] += for_sync;
    device.idle_ns[index_of(otherwise)] += time - for_sync;
    if (otherwise == Idle::host) device.host_work_ns[index_of(phase)] += time - for_sync;
  }

  // Returns nothing for the phases in which the host does work of its own.
  static std::optional<Idle> reason_in(Phase phase) {
    if (reported_as(phase) == Phase::input) return Idle::input;
    if (is_exchange(phase)) return Idle::exchange;
    return launches_the_model(phase) || phase == Phase::other ? std::nullopt : std::optional(Idle::pause);
  }

  // Adds one phase that was timed with CUDA events.
  void add(DeviceTotals& device, const SegmentRecord& segment) {
    constexpr Nanos kLatency = 50 * kMicrosecond;
    const Phase phase = segment.phase;
    const Nanos time = segment.device_ns;
    // The backlog is what the device still had to do when the host ended the phase or began to wait.
    const Nanos backlog = segment.blocked != Blocked::no ? segment.blocked_ns : segment.backlog_ns;
    const bool set_the_pace = launches_the_model(phase) && backlog > std::max(time / 10, kLatency);
    const Nanos busy = set_the_pace ? time : std::min(time, backlog);
    const Nanos transfer = segment.blocked == Blocked::for_upload && !launches_the_model(phase) ? busy : 0;
    device.span_ns += time;
    device.phase_ns[index_of(phase)] += time;
    device.busy_ns += busy;
    (transfer > 0 ? device.transfer_ns : is_exchange(phase) ? device.communication_ns : device.compute_ns) += busy;
    if (const auto why = reason_in(phase)) {
      device.idle_ns[index_of(*why)] += time - busy;
    } else {
      host_works(device, launches_the_model(phase) ? Idle::launch : Idle::host, phase, time - busy);
    }
    blocked(segment.blocked_ns - transfer);
  }

 private:
  Nanos lead_lost_ns_ = 0;
};

}  // namespace stallwatch
