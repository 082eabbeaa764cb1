#include "import/trace_run.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "events/clock.hpp"
#include "import/device_steps.hpp"
#include "import/torch_phases.hpp"
#include "store/trace_file.hpp"
#include "timeline/device/device_summarizer.hpp"

namespace stallwatch {
namespace {

constexpr std::int32_t kPid = 1;

// Shifts the trace so that it starts at `time`. Returns its original start and its length.
std::pair<Nanos, Nanos> move_to(Trace& trace, Nanos time) {
  Nanos first = INT64_MAX;
  Nanos last = 0;
  const auto for_each = [&](const auto& use) {
    trace.for_each_list([&](auto& events) { std::ranges::for_each(events, use); });
  };
  for_each([&](const auto& event) {
    first = std::min(first, event.begin);
    last = std::max(last, event.end);
  });
  for_each([&](auto& event) {
    event.begin -= first - time;
    event.end -= first - time;
  });
  return {first, std::max<Nanos>(last - first, 1)};
}

Event fact(TrainingField which, std::int64_t value) {
  return {.kind = Kind::fact, .subject = static_cast<std::uint32_t>(which), .arg = static_cast<std::uint32_t>(value)};
}

// The scopes are sorted by thread and start.
std::map<std::int32_t, std::vector<Event>> make_events(const TorchTrace& torch, const PacedSteps& steps, Nanos begin) {
  std::map<std::int32_t, std::vector<Event>> threads;
  const auto is_one_thread = [](const HostScope& a, const HostScope& b) { return a.thread == b.thread; };
  for (const auto scopes : torch.trace.scopes | std::views::chunk_by(is_one_thread)) {
    std::vector<Event>& events = threads[scopes.front().thread];
    std::vector<Event> ends;
    for (const HostScope& scope : scopes) {
      if (scope.kind != ScopeKind::range) continue;
      for (; !ends.empty() && ends.back().time <= scope.begin; ends.pop_back()) events.push_back(ends.back());
      events.push_back({.time = scope.begin, .kind = Kind::span_begin, .subject = scope.name});
      ends.push_back({.time = scope.end, .kind = Kind::span_end, .subject = scope.name});
    }
    events.insert(events.end(), ends.rbegin(), ends.rend());
  }
  std::vector<Event>& events = threads[torch.trace.loop_thread];
  events.push_back(fact(TrainingField::warm, 1));
  if (!steps.phases.empty()) events.back().time = steps.phases.front().time;
  if (torch.rank) events.push_back(fact(TrainingField::rank, *torch.rank));
  if (torch.ranks) events.push_back(fact(TrainingField::ranks, *torch.ranks));
  for (const auto [time, phase] : steps.phases)
    events.push_back({.time = time, .kind = Kind::phase, .subject = static_cast<std::uint32_t>(phase)});
  for (const Nanos time : steps.ends) events.push_back({.time = time, .kind = Kind::step});
  for (Event& event : events) event.time = std::max(event.time, begin);
  for (auto& each : threads | std::views::values) std::ranges::stable_sort(each, {}, &Event::time);
  return threads;
}

std::vector<MemoryTotals> memory_of(const TorchTrace& torch) {
  std::vector<MemoryTotals> memory;
  for (const auto& [kind, bytes] : {std::pair{MemoryKind::allocated, torch.peak_allocated_bytes},
                                    {MemoryKind::reserved, torch.peak_reserved_bytes}}) {
    if (bytes > 0)
      memory.push_back(MemoryTotals::of(MemoryRecord{.bytes = bytes, .kind = kind}, torch.rank.value_or(kNoRank)));
  }
  return memory;
}

}  // namespace

void TraceRun::flush_if_full() {
  if (detail_.block_is_full()) detail_.flush();
}

void TraceRun::add(TorchTrace& torch, const std::vector<std::string>& gaps) {
  Trace& trace = torch.trace;
  const auto [first, length] = move_to(trace, ending_.wall_ns);
  if (ending_.wall_ns == 0) {
    start_.started_at_unix_ns = torch.base_time_ns + first;
    start_.imported_at_unix_ns = read_clock(CLOCK_REALTIME);
    summary_.write(start_);
  }
  const Nanos end = ending_.wall_ns += length;
  if (!torch.fault.empty()) ending_.is_cut = 1;
  const TracedLoop loop = find_phases(trace, names_);

  DeviceSummarizer devices(names_, [&](const Slice& slice) {
    detail_.add(slice);
    flush_if_full();
  });
  const DeviceSummarizer::Owner owner{.pid = kPid, .rank = torch.rank.value_or(kNoRank)};
  for (const auto& [device, name] : torch.device_names)
    devices.add(owner, DeviceRecord{.device = static_cast<std::int32_t>(device), .name = names_.intern(name)});
  devices.add(owner, trace);
  store_trace(path_, {.source = TraceSource::import, .rank = owner.rank, .device = torch.device_name(), .at_ns = end},
              trace, names_);

  for (const auto& [thread, events] : make_events(torch, pace_steps(trace, loop.step_ends), end - length)) {
    const ThreadId id{.pid = kPid, .tid = std::max(thread, 1)};
    for (const auto some : std::span(events) | std::views::chunk(1 << 14)) {
      summarizer_.add(id, some);
      detail_.add({.id = id}, some);
      flush_if_full();
    }
  }
  detail_.flush();
  Totals interval = summarizer_.close_interval(end);
  devices.close_interval(interval, true);
  interval.job.events = torch.events;
  interval.memory = memory_of(torch);
  summary_.write(interval);

  std::vector<Note> notes;
  if (!trace.work.empty()) notes.push_back({.kind = NoteKind::setting, .text = "device cuda"});
  if (loop.loads_in_the_loop) notes.push_back({.kind = NoteKind::setting, .text = "workers 0"});
  for (const std::string& gap : gaps) notes.push_back({.time_ns = end, .kind = NoteKind::unseen, .text = gap});
  summary_.write(notes);
}

void TraceRun::finish() {
  ending_.detail_bytes = detail_.bytes_on_disk();
  summary_.write(ending_, {});
}

}  // namespace stallwatch
