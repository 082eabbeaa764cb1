#include "timeline/device/device_summarizer.hpp"

#include <ranges>

namespace stallwatch {
namespace {

constexpr std::size_t kMostInWindow = 1 << 19;
constexpr std::int32_t kMostDevices = 1024;

bool is_sound(Nanos time) { return time >= 0 && time < 24 * 3600 * kSecond; }

}  // namespace

void DeviceSummarizer::add(ThreadId thread, std::span<const Event> events) {
  const auto process = processes_.find(thread.pid);
  if (process == processes_.end() || !process->second.history) return;
  process->second.history->add(thread.tid, events);
  process->second.has_gap = process->second.has_gap || std::ranges::contains(events, Kind::gap, &Event::kind);
}

void DeviceSummarizer::count(const Slice& range) { ranges_[{range.name, range.device}].add(range.end - range.begin); }

void DeviceSummarizer::add(Owner owner, const MarkerRecord& record) {
  if (record.device < kHost || record.device >= kMostDevices) return;
  for (const Slice& side : pairer_.add(owner.pid, record)) {
    count(side);
    keep_(side);
  }
}

void DeviceSummarizer::add(Owner owner, const WorkRecord& record) {
  auto& work = processes_[owner.pid].trace.work;
  if (work.size() < kMostInWindow && is_sound(record.end - record.begin) && record.work < Work::range)
    work.push_back(record);
}

void DeviceSummarizer::add(Owner owner, const CallRecord& record) {
  auto& calls = processes_[owner.pid].trace.calls;
  if (calls.size() < kMostInWindow && is_sound(record.end - record.begin)) calls.push_back(record);
}

void DeviceSummarizer::add(Owner owner, const WindowRecord& record) {
  Process& process = processes_[owner.pid];
  process.rank = owner.rank;
  (record.edge == WindowEdge::opens ? has_opened_ : has_closed_) = true;
  if (record.edge != WindowEdge::opens) {
    process.closing = record;
    return;
  }
  if (!process.history) process.history.emplace();
  process.opened_at = record.time;
  process.has_gap = false;
}

void DeviceSummarizer::add(Owner owner, const DeviceRecord& record) {
  if (record.device < 0 || record.device >= kMostDevices) return;
  processes_[owner.pid].devices[record.device] = record;
  if (record.uuid != kNoName) claims_[names_[record.uuid]] = owner;
}

DeviceTotals& DeviceSummarizer::row_for(Owner owner, std::int64_t device, Timing timing) {
  const DeviceRecord& known = processes_[owner.pid].devices[device];
  const auto key = std::tie(owner.rank, device, names_[known.uuid], timing);
  const auto row = std::ranges::lower_bound(sums_.devices, key, {}, &DeviceTotals::key);
  if (row != sums_.devices.end() && row->key() == key) return *row;
  return *sums_.devices.insert(
      row,
      {.rank = owner.rank, .device = device, .uuid = names_[known.uuid], .timing = timing, .name = names_[known.name]});
}

void DeviceSummarizer::add(Owner owner, const SegmentRecord& record) {
  if (index_of(record.phase) >= kPhases || record.device < 0 || record.device >= kMostDevices ||
      !is_sound(record.device_ns) || !is_sound(record.backlog_ns) || !is_sound(record.blocked_ns)) {
    return;
  }
  processes_[owner.pid].idle_meter.add(row_for(owner, record.device, Timing::events), record);
}

void DeviceSummarizer::add(Owner owner, Trace& trace) {
  TraceTotals totals = sum_up(trace, names_);
  for (const DeviceTotals& device : totals.devices) merge(row_for(owner, device.device, Timing::trace), device);
  for (WorkTotals& work : totals.work) work.rank = owner.rank;
  Totals more{.work = std::move(totals.work)};
  sort_rows(more);
  add_rows(sums_, more);
  for (const WorkRecord& work : trace.work) {
    keep_({.begin = work.begin,
           .end = work.end,
           .name = work.name,
           .pid = owner.pid,
           .device = work.device,
           .stream = work.stream,
           .work = work.work});
  }
  for (Slice& range : totals.ranges) {
    range.pid = owner.pid;
    count(range);
    keep_(range);
  }
  for (const Slice& wait : totals.waits) count(wait);
}

bool DeviceSummarizer::close_window(std::int32_t pid, Process& process) {
  const WindowRecord closing = *std::exchange(process.closing, std::nullopt);
  process.passes_since_closing = 0;
  Trace trace = std::exchange(process.trace, {});
  if (closing.edge != WindowEdge::closes || !process.history) return true;
  if (process.has_gap || std::max(trace.work.size(), trace.calls.size()) == kMostInWindow) return false;
  process.history->fill_in(trace, process.opened_at, closing.time);
  const Owner owner{.pid = pid, .rank = process.rank};
  add(owner, trace);
  if (on_window && !trace.work.empty())
    on_window({.source = TraceSource::kernels,
               .rank = owner.rank,
               .device = names_[process.devices[trace.work.front().device].name]},
              trace);
  return true;
}

bool DeviceSummarizer::settle() {
  bool is_whole = true;
  for (auto& [pid, process] : processes_) {
    // Its records come from other threads, whose rings may have been read just before the closing was written.
    if (process.closing && process.passes_since_closing++ > 0) is_whole = close_window(pid, process) && is_whole;
  }
  return is_whole;
}

void DeviceSummarizer::forget(std::int32_t pid) {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return;
  if (process->second.closing) close_window(pid, process->second);
  processes_.erase(process);
}

void DeviceSummarizer::close_interval(Totals& interval, bool is_last) {
  if (is_last) pairer_.give_up_the_rest();
  Totals sums = std::exchange(sums_, {});
  sums.job.unpaired_ranges = pairer_.take_given_up();
  for (auto& [key, range] : std::exchange(ranges_, {})) {
    range.name = names_[key.first];
    range.domain = names_.domain(key.first);
    range.device = key.second;
    sums.ranges.push_back(std::move(range));
  }
  sort_rows(sums);
  add_rows(interval, sums);
}

}  // namespace stallwatch
