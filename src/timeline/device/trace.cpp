#include "timeline/device/trace.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <unordered_map>

#include "base/text.hpp"
#include "timeline/device/host_index.hpp"
#include "timeline/device/idle_meter.hpp"

namespace stallwatch {
namespace {

// A longer gap between two launches is other work, not the cost of launching.
constexpr Nanos kLongestLaunch = kMillisecond;
// A call that returns sooner has waited for nothing.
constexpr Nanos kShortestWait = 20 * kMicrosecond;

bool communicates(std::string_view kernel) {
  // Besides the vendors' libraries, these are symmetric memory, DeepEP, NVSHMEM, and vLLM's and TensorRT-LLM's own.
  constexpr std::array kWords{"ncclkernel",     "nccldevkernel", "msccl",      "nvshmem",
                              "dpsk::ep::",     "deep_ep::",     "multimem_",  "cross_device_reduce",
                              "all_reduce",     "allreduce",     "all_gather", "allgather",
                              "reduce_scatter", "reducescatter", "all_to_all", "alltoall"};
  const std::string name = lowercase(kernel);
  return name.starts_with("nccl") || name.starts_with("rccl") || name.starts_with("hccl") ||
         std::ranges::any_of(kWords, [&](const char* word) { return name.contains(word); });
}

bool may_block(std::string_view call) {
  return call.contains("Synchronize") || call.contains("Memcpy") || call.ends_with("Free");
}

// Measures the union of intervals that are added in the order of their starts.
struct Coverage {
  Nanos total = 0;
  Nanos until = INT64_MIN;

  // Returns the time that was not yet covered.
  Nanos add(const WorkRecord& work) {
    const Nanos added = std::max<Nanos>(work.end - std::max(work.begin, until), 0);
    until = std::max(until, work.end);
    total += added;
    return added;
  }
};

// Caches a predicate on names, since a trace has few distinct ones.
class NameTest {
 public:
  NameTest(const Names& names, bool (*test)(std::string_view)) : names_(names), test_(test) {}
  bool operator()(NameId name) {
    const auto [entry, is_new] = known_.try_emplace(name);
    if (is_new) entry->second = test_(names_[name]);
    return entry->second;
  }

 private:
  const Names& names_;
  bool (*test_)(std::string_view);
  std::unordered_map<NameId, bool> known_;
};

// Returns the calls in which a thread that launches work waited for a device, sorted by their ends.
std::vector<const CallRecord*> find_waits(const Trace& trace, const HostIndex& host, const Names& names) {
  std::set<std::int32_t> launchers;
  for (const WorkRecord& work : trace.work) {
    if (const CallRecord* call = host.launch_of(work)) launchers.insert(call->thread);
  }
  NameTest blocks(names, may_block);
  std::vector<const CallRecord*> waits;
  for (const CallRecord& call : trace.calls) {
    const bool is_inner =
        call.correlation != 0 && &call != trace.calls.data() && (&call - 1)->correlation == call.correlation;
    if (!is_inner && call.end - call.begin >= kShortestWait && launchers.contains(call.thread) && blocks(call.name))
      waits.push_back(&call);
  }
  std::ranges::sort(waits, {}, &CallRecord::end);
  return waits;
}

// Sums one device's work, in order, and finds the reason for each gap.
class DeviceSweep {
 public:
  DeviceSweep(const Trace& trace, const Names& names, const HostIndex& host, std::span<const CallRecord* const> waits)
      : trace_(trace), names_(names), host_(host), waits_(waits) {}

  void add(const WorkRecord& work) {
    const CallRecord* call = host_.launch_of(work);
    if (all_.until == INT64_MIN) first_ = work.begin;
    if (all_.until != INT64_MIN && work.begin > all_.until) add_gap(all_.until, work, call);
    add_to_phase(call != nullptr ? host_.phase_at(call->begin).phase : std::nullopt, all_.add(work));
    const bool is_kernel = work.work == Work::kernel || work.work == Work::communication;
    if (is_kernel) {
      (work.work == Work::kernel ? compute_ : communication_).add(work);
      kernels_.add(work);
    }
    if (is_kernel || work.work == Work::upload || work.work == Work::download) kernels_and_transfers_.add(work);
    tie_to_host(work, call);
  }

  void finish(std::int32_t device, TraceTotals& totals) {
    row_.device = device;
    row_.span_ns = all_.until - first_;
    row_.busy_ns = all_.total;
    row_.compute_ns = compute_.total;
    row_.communication_ns = communication_.total;
    row_.overlap_ns = compute_.total + communication_.total - kernels_.total;
    row_.transfer_ns = kernels_and_transfers_.total - kernels_.total;
    totals.devices.push_back(row_);
    for (auto& [key, sums] : work_) {
      const auto& [work, name, call, inside] = key;
      totals.work.push_back({.device = device,
                             .work = work,
                             .name = names_[name],
                             .call = names_[call],
                             .inside = names_[inside],
                             .count = sums.count,
                             .total_ns = sums.total_ns,
                             .bytes = sums.bytes});
    }
    for (const Slice& range : ranges_ | std::views::values) totals.ranges.push_back(range);
  }

 private:
  struct Sums {
    std::int64_t count = 0;
    Nanos total_ns = 0;
    std::int64_t bytes = 0;
  };

  void add_to_phase(std::optional<Phase> phase, Nanos time) {
    if (phase) row_.phase_ns[index_of(*phase)] += time;
  }

  void add_gap(Nanos begin, const WorkRecord& next, const CallRecord* call) {
    // The work was launched in time, so the device is between two kernels or its stream waits for another.
    if (call == nullptr || call->end <= begin) {
      row_.idle_ns[index_of(Idle::queued)] += next.begin - begin;
      add_to_phase(call != nullptr ? host_.phase_at(call->begin).phase : std::nullopt, next.begin - begin);
      return;
    }
    const auto first_open = std::ranges::upper_bound(waits_, next.begin, {}, &CallRecord::end);
    const std::span ended_waits(waits_.begin(), first_open);
    waits_ = {first_open, waits_.end()};
    for (const CallRecord* wait : ended_waits) {
      // Only the part of a wait that overlaps kernels counts here. The rest is a cost of the copy that was waited for.
      idle_meter_.blocked(std::min(wait->end, kernels_.until) - std::min(wait->begin, kernels_.until));
    }
    const bool is_transfer = next.work == Work::upload || next.work == Work::download;
    // Work that starts long after its launch returned was held up on the device, whatever the host did meanwhile.
    const Nanos launched = next.begin - call->end > kLongestLaunch ? call->end : next.begin;
    const Nanos end = is_transfer ? std::clamp(call->begin, begin, launched) : launched;
    row_.idle_ns[index_of(Idle::queued)] += next.begin - launched;
    row_.idle_ns[index_of(Idle::transfer)] += launched - end;
    add_to_phase(host_.phase_at(end).phase, next.begin - end);
    // A host that sits in a long blocking call is not doing work of its own.
    Nanos from = begin;
    for (const CallRecord* wait : ended_waits) {
      const Nanos wait_begin = std::max(wait->begin, from);
      const Nanos wait_end = std::min(wait->end, end);
      if (wait->thread != call->thread || wait_end - wait_begin <= kLongestLaunch) continue;
      add_host_time(from, wait_begin, call->thread);
      const auto phase = host_.phase_at(wait_begin).phase;
      const Idle blocked_by = names_[wait->name].contains("Memcpy") ? Idle::transfer : Idle::sync;
      row_.idle_ns[index_of(phase.and_then(IdleMeter::reason_in).value_or(blocked_by))] += wait_end - wait_begin;
      add_to_phase(phase, wait_end - wait_begin);
      from = wait_end;
    }
    add_host_time(from, end, call->thread);
  }

  void add_host_time(Nanos begin, Nanos end, std::int32_t thread) {
    const bool is_long = end - begin > kLongestLaunch;
    for (Nanos from = begin; from < end;) {
      const auto [phase, phase_end] = host_.phase_at(from);
      const Nanos to = std::min(end, phase_end);
      const Nanos starved = phase ? 0 : host_.starved(thread, from, to);
      row_.idle_ns[index_of(Idle::input)] += starved;
      if (const auto why = phase ? IdleMeter::reason_in(*phase) : std::nullopt) {
        row_.idle_ns[index_of(*why)] += to - from;
      } else {
        idle_meter_.host_works(row_, is_long ? Idle::host : Idle::launch, phase.value_or(Phase::other),
                               to - from - starved);
      }
      add_to_phase(phase, to - std::exchange(from, to));
    }
  }

  void extend_ranges(const HostScope* scope, const WorkRecord& work) {
    for (; scope != nullptr; scope = host_.around(*scope)) {
      if (scope->kind != ScopeKind::range) continue;
      const Slice first{.begin = work.begin, .end = work.end, .name = scope->name, .device = work.device};
      Slice& range = ranges_.try_emplace(scope, first).first->second;
      range.end = std::max(range.end, work.end);
    }
  }

  void tie_to_host(const WorkRecord& work, const CallRecord* call) {
    const HostScope* scope = call != nullptr ? host_.innermost(call->thread, call->begin) : nullptr;
    extend_ranges(scope, work);
    // A backward pass launches from a thread of its own, while the loop's thread waits inside its ranges.
    if (call != nullptr && call->thread != trace_.loop_thread &&
        host_.phase_at(call->begin).phase.transform(reported_as) == Phase::backward) {
      const HostScope* waiting = host_.innermost(trace_.loop_thread, call->begin);
      extend_ranges(waiting, work);
      if (scope == nullptr) scope = waiting;
    }
    Sums& sums =
        work_[{work.work, work.name, call != nullptr ? call->name : kNoName, scope != nullptr ? scope->name : kNoName}];
    ++sums.count;
    sums.total_ns += work.end - work.begin;
    sums.bytes += work.bytes;
  }

  const Trace& trace_;
  const Names& names_;
  const HostIndex& host_;
  std::span<const CallRecord* const> waits_;
  DeviceTotals row_;
  IdleMeter idle_meter_;
  Nanos first_ = 0;
  Coverage all_;
  Coverage compute_;
  Coverage communication_;
  Coverage kernels_;
  Coverage kernels_and_transfers_;
  std::map<std::tuple<Work, NameId, NameId, NameId>, Sums> work_;
  std::map<const HostScope*, Slice> ranges_;
};

}  // namespace

TracedTime whole_steps(const Trace& trace) {
  if (trace.step_edges.size() > 1) return {trace.step_edges.front(), trace.step_edges.back()};
  TracedTime all{INT64_MAX, INT64_MIN};
  const auto extend = [&](const auto& event) {
    all = {std::min(all.begin, event.begin), std::max(all.end, event.end + 1)};
  };
  std::ranges::for_each(trace.calls, extend);
  std::ranges::for_each(trace.scopes, extend);
  return all.begin < all.end ? all : TracedTime{};
}

void mark_collectives(Trace& trace, const Names& names) {
  NameTest is_communication(names, communicates);
  for (WorkRecord& work : trace.work) {
    if (work.work == Work::kernel && is_communication(work.name)) work.work = Work::communication;
  }
}

TraceTotals sum_up(Trace& trace, Names& names) {
  mark_collectives(trace, names);
  std::ranges::sort(trace.work, {}, [](const WorkRecord& work) { return std::tuple{work.device, work.begin}; });
  const HostIndex host(trace);
  const auto waits = find_waits(trace, host, names);
  TraceTotals totals;
  const auto is_one_device = [](const WorkRecord& a, const WorkRecord& b) { return a.device == b.device; };
  for (const auto work : trace.work | std::views::chunk_by(is_one_device)) {
    DeviceSweep sweep(trace, names, host, waits);
    for (const WorkRecord& each : work) sweep.add(each);
    sweep.finish(work.front().device, totals);
  }
  for (const CallRecord* wait : waits) {
    const HostScope* scope = host.innermost(wait->thread, wait->begin);
    const std::string place = names[wait->name] + (scope != nullptr ? " in " + names[scope->name] : "");
    totals.waits.push_back({.begin = wait->begin, .end = wait->end, .name = names.intern(place, kDeviceWaits)});
  }
  return totals;
}

}  // namespace stallwatch
