// Folds what processes say about their devices into the totals of one interval after another.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "timeline/device/host_history.hpp"
#include "timeline/device/idle_meter.hpp"
#include "timeline/device/pairer.hpp"
#include "timeline/profile/profile.hpp"
#include "timeline/totals.hpp"

namespace stallwatch {

// Times are the run's. Each slice that it completes also goes to `keep`.
class DeviceSummarizer {
 public:
  struct Owner {
    std::int32_t pid = 0;
    std::int64_t rank = kNoRank;
  };

  DeviceSummarizer(Names& names, std::function<void(const Slice&)> keep) : names_(names), keep_(std::move(keep)) {}

  void add(ThreadId thread, std::span<const Event> events);
  void add(Owner owner, const MarkerRecord& record);
  void add(Owner owner, const WorkRecord& record);
  void add(Owner owner, const CallRecord& record);
  void add(Owner owner, const WindowRecord& record);
  void add(Owner owner, const DeviceRecord& record);
  void add(Owner owner, const SegmentRecord& record);
  void add(Owner owner, Trace& trace);

  // Call once every thread's records up to one moment are in. Returns false if a window was too large and was dropped.
  bool settle();
  // Call this when a process has ended and its records are in.
  void forget(std::int32_t pid);
  void close_interval(Totals& interval, bool is_last);

  // It gets each complete window of a tracer that has work in it.
  std::function<void(const ProfileFacts&, Trace&)> on_window;

  [[nodiscard]] bool is_in_first_window() const { return has_opened_ && !has_closed_; }
  // Returns the GPUs that processes have said they use, by UUID.
  [[nodiscard]] const std::map<std::string, Owner>& claims() const { return claims_; }

 private:
  struct Process {
    std::map<std::int64_t, DeviceRecord> devices;
    IdleMeter idle_meter;
    std::optional<HostHistory> history;  // It is kept from the first window on.
    Trace trace;
    Nanos opened_at = 0;
    std::optional<WindowRecord> closing;
    int passes_since_closing = 0;
    std::int64_t rank = kNoRank;
    bool has_gap = false;
  };

  bool close_window(std::int32_t pid, Process& process);
  DeviceTotals& row_for(Owner owner, std::int64_t device, Timing timing);
  void count(const Slice& range);

  Names& names_;
  std::function<void(const Slice&)> keep_;
  Pairer pairer_;
  std::map<std::int32_t, Process> processes_;
  std::map<std::string, Owner> claims_;
  std::map<std::pair<NameId, std::int32_t>, RangeTotals> ranges_;
  Totals sums_;
  bool has_opened_ = false;
  bool has_closed_ = false;
};

}  // namespace stallwatch
