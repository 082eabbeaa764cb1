#include "replay/device/graph.hpp"

#include <cstring>
#include <ranges>

#include "base/median.hpp"
#include "base/text.hpp"
#include "timeline/profile/operator_index.hpp"

namespace stallwatch::replay {
namespace {

using CallKind = HostCall::Kind;

// The host's clock and the GPU's agree to about this, and a delay within it needs no explanation.
constexpr Nanos kClockSlack = 20 * kMicrosecond;
// The profiler adds at most about this to each operator and each call.
constexpr Nanos kMostForAnEvent = 30 * kMicrosecond;
constexpr std::size_t kMostSteps = 16;

double in_seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

void keep_busiest_device(Trace& trace) {
  std::map<std::int16_t, Nanos> busy;
  for (const WorkRecord& work : trace.work) busy[work.device] += work.end - work.begin;
  const auto busiest = std::ranges::max_element(busy, {}, [](const auto& each) { return each.second; });
  std::erase_if(trace.work, [&](const WorkRecord& work) { return work.device != busiest->first; });
  std::ranges::stable_sort(trace.work, {}, &WorkRecord::begin);
}

class GraphBuilder {
 public:
  explicit GraphBuilder(StepTrace& traced)
      : trace_(traced.trace), names_(traced.names), host_(trace_), index_(trace_, host_, names_) {
    const TracedTime all = whole_steps(trace_);
    edges_ = trace_.step_edges.size() > 1 ? trace_.step_edges : std::vector{all.begin, all.end};
    edges_.resize(std::min(edges_.size(), kMostSteps + 1));
    skips_first_step_ = traced.facts.source == TraceSource::import && edges_.size() > 2;
    graph_.gpu = find_gpu_model(traced.facts.device);
    graph_.has_shapes = !trace_.inputs.empty();
  }

  std::optional<Graph> build() {
    collect_calls();
    if (launched_.empty()) return std::nullopt;
    describe_job();
    now_ = edges_.front();
    auto phase = std::ranges::upper_bound(trace_.phases, now_, {}, &PhaseStart::time);
    auto call = calls_.begin();
    for (const Nanos edge : edges_ | std::views::drop(1)) {
      for (; call != calls_.end() && (*call)->begin < edge; ++call) {
        for (; phase != trace_.phases.end() && phase->time <= (*call)->begin; ++phase)
          add(CallKind::marker, phase->time);
        add_call(**call);
      }
      for (; phase != trace_.phases.end() && phase->time < edge; ++phase) add(CallKind::marker, phase->time);
      add(CallKind::step_end, edge);
      device_ends_.push_back(latest_end_);
      if (skips_first_step_ && device_ends_.size() == 1) graph_.first_steady_call = graph_.calls.size();
    }
    finish();
    return std::move(graph_);
  }

 private:
  struct Stream {
    std::int32_t number = 0;
    std::int32_t last_task = kNoTask;
    Nanos busy_until = INT64_MIN / 2;
  };

  void collect_calls() {
    const TracedTime steps{edges_.front(), edges_.back()};
    std::map<std::int32_t, std::int64_t> launches;
    for (const WorkRecord& work : trace_.work) {
      const CallRecord* call = host_.launch_of(work);
      if (call != nullptr && steps.holds(call->begin)) {
        launched_[call].push_back(&work);
        ++launches[call->thread];
      } else if (launched_.empty() && (call == nullptr || call->begin < steps.begin)) {
        stream_of(work).busy_until = work.end;
        graph_.busy_until_s[static_cast<std::size_t>(stream_of(work).number)] = in_seconds(work.end - steps.begin);
      }
    }
    if (launches.empty()) return;
    const auto busiest = std::ranges::max_element(launches, {}, [](const auto& each) { return each.second; });
    loop_thread_ = trace_.loop_thread != 0 ? trace_.loop_thread : busiest->first;
    std::map<NameId, std::vector<Nanos>> lengths;
    for (const CallRecord& call : trace_.calls) {
      const bool is_inner =
          call.correlation != 0 && &call != trace_.calls.data() && (&call - 1)->correlation == call.correlation;
      const bool may_wait =
          !is_inner && steps.holds(call.begin) && is_of_the_loop(call) && launches.contains(call.thread);
      if (!launched_.contains(&call) && !(may_wait && synchronizes(call))) continue;
      calls_.push_back(&call);
      lengths[call.name].push_back(call.end - call.begin);
    }
    for (auto& [name, all] : lengths) {
      // Most launches of a long step may have waited for room in the GPU's queue.
      const auto quick = all.begin() + (std::ssize(all) / 4);
      std::ranges::nth_element(all, quick);
      usual_lengths_[name] = *quick;
    }
    std::ranges::stable_sort(calls_, {}, &CallRecord::begin);
    // A script that profiles waits for the GPU once at the end, which is no part of its step.
    const auto drains = [&](const CallRecord* call) { return names_[call->name].contains("DeviceSynchronize"); };
    const auto first_drain = std::ranges::find_if(calls_, drains);
    if (first_drain != calls_.end() && std::all_of(first_drain, calls_.end(), drains)) {
      final_wait_ = (*first_drain)->begin;
      calls_.erase(first_drain, calls_.end());
    }
    for (const HostScope& scope : trace_.scopes) event_times_.push_back(scope.begin);
    std::ranges::sort(event_times_);
  }

  [[nodiscard]] bool synchronizes(const CallRecord& call) const {
    return names_[call.name].contains("Synchronize") || names_[call.name].ends_with("Free");
  }

  // Another thread, such as one that prefetches, runs beside the loop and does not hold it up.
  [[nodiscard]] bool is_of_the_loop(const CallRecord& call) const {
    return call.thread == loop_thread_ || trace_.phases.empty() ||
           host_.phase_at(call.begin).phase.transform(reported_as) == Phase::backward;
  }

  Stream& stream_of(const WorkRecord& work) {
    const auto [entry, is_new] = streams_.try_emplace(work.stream, static_cast<std::int32_t>(streams_.size()));
    if (is_new) graph_.busy_until_s.push_back(0);
    return entry->second;
  }

  HostCall& add(CallKind kind, Nanos begin) {
    begin = std::max(std::min(begin, final_wait_), now_);
    const auto events = std::ranges::lower_bound(event_times_, begin) - std::ranges::lower_bound(event_times_, now_);
    HostCall call{.kind = kind,
                  .phase = host_.phase_at(std::max(begin - 1, now_)).phase,
                  .before_s = in_seconds(begin - now_),
                  .traced_s = in_seconds(std::min(begin - now_, (events + 1) * kMostForAnEvent)),
                  .first_task = static_cast<std::int32_t>(graph_.tasks.size())};
    // A trace of kernels alone shows no operators between its calls.
    if (!graph_.has_shapes)
      call.traced_s = std::max(call.traced_s, in_seconds(std::min(begin - now_, 5 * kMostForAnEvent)));
    now_ = begin;
    return graph_.calls.emplace_back(std::move(call));
  }

  void add_call(const CallRecord& record) {
    const auto works = launched_.find(&record);
    const bool launches = works != launched_.end();
    HostCall& call = add(launches ? CallKind::launch : CallKind::sync, record.begin);
    const HostScope* scope = host_.innermost(record.thread, record.begin);
    if (launches) {
      for (const WorkRecord* work : works->second) add_task(*work, record, scope);
      call.tasks = static_cast<std::int32_t>(works->second.size());
      if (names_[record.name].contains("GraphLaunch")) call.kind = CallKind::graph_launch;
      if (blocks_for(record, *works->second.back())) {
        call.kind = CallKind::blocking_copy;
        call.awaited = {call.first_task + call.tasks - 1};
      }
    } else {
      call.awaited = find_awaited(record);
    }
    if (!is_of_the_loop(record)) {
      call.awaited.clear();
      return;
    }
    Nanos begin = now_;
    for (const std::int32_t task : call.awaited) begin = std::max(begin, records_[static_cast<std::size_t>(task)]->end);
    if (!launches && call.awaited.empty()) begin = std::max(begin, std::min(leftovers_end(), record.end));
    Nanos own = std::max<Nanos>(record.end - begin, 0);
    if (call.kind == CallKind::launch || call.kind == CallKind::graph_launch) own = without_backpressure(record, own);
    call.own_s = in_seconds(own);
    call.traced_s += in_seconds(std::min(own, kMostForAnEvent));
    if (call.kind == CallKind::sync || call.kind == CallKind::blocking_copy) call.sync = name_sync(record, scope);
    now_ = std::max(now_, record.end);
  }

  [[nodiscard]] Nanos leftovers_end() const {
    Nanos end = INT64_MIN;
    for (const Stream& stream : streams_ | std::views::values) end = std::max(end, stream.busy_until);
    return end;
  }

  // A small copy from pageable memory is staged, and returns at once.
  [[nodiscard]] bool blocks_for(const CallRecord& record, const WorkRecord& work) const {
    const std::string& name = names_[record.name];
    if (!name.contains("Memcpy") || work.begin > record.end) return false;
    return !name.contains("Async") ||
           (is_pageable(names_[work.name]) && (work.work == Work::download || work.end - work.begin > kClockSlack));
  }

  // A launch waits when the GPU's queue is full, which a replay with no such limit makes up for by itself.
  [[nodiscard]] Nanos without_backpressure(const CallRecord& record, Nanos own) const {
    constexpr std::size_t kLongQueue = 128;
    const bool has_long_queue =
        records_.size() > kLongQueue && records_[records_.size() - kLongQueue]->begin > record.begin;
    const Nanos usual = usual_lengths_.at(record.name);
    return has_long_queue && own > 3 * usual ? usual : own;
  }

  [[nodiscard]] std::vector<std::int32_t> find_awaited(const CallRecord& record) const {
    std::vector<std::int32_t> awaited;
    if (names_[record.name].contains("Event")) {
      // An event may lie anywhere in a stream, so only a wait that happened shows where.
      const auto ended = record.end - record.begin > kClockSlack ? find_ended(record.end, -1) : kNoTask;
      if (ended != kNoTask) awaited.push_back(ended);
      return awaited;
    }
    for (const Stream& stream : streams_ | std::views::values) {
      if (stream.last_task != kNoTask && stream.busy_until <= record.end + kClockSlack)
        awaited.push_back(stream.last_task);
    }
    return awaited;
  }

  // Returns a task that has been launched and ended just before that time, outside that stream.
  [[nodiscard]] std::int32_t find_ended(Nanos time, std::int32_t not_in_stream) const {
    for (auto ended = std::reverse_iterator(by_end_.upper_bound(time));
         ended != by_end_.rend() && ended->first > time - (3 * kClockSlack); ++ended) {
      if (graph_.tasks[static_cast<std::size_t>(ended->second)].stream != not_in_stream) return ended->second;
    }
    return kNoTask;
  }

  void add_task(const WorkRecord& work, const CallRecord& record, const HostScope* scope) {
    Stream& stream = stream_of(work);
    DeviceTask task{.duration_s = in_seconds(work.end - work.begin),
                    .stream = stream.number,
                    .work = work.work,
                    .is_pageable = is_pageable(names_[work.name]),
                    .bytes = static_cast<double>(work.bytes)};
    // Negative times stand for the usual ones, which are known only at the end.
    task.latency_s = task.gap_s = -1;
    const Nanos gap = work.begin - stream.busy_until;
    const Nanos latency = work.begin - record.begin;
    const bool starts_with_its_launch = work.begin <= record.end + kClockSlack;
    if (gap <= kClockSlack && (!starts_with_its_launch || record.end < stream.busy_until)) {
      task.gap_s = in_seconds(gap);
      gaps_.push_back(gap);
    } else if (starts_with_its_launch) {
      task.latency_s = in_seconds(latency);
      latencies_.push_back(latency);
    } else if (task.after = find_ended(work.begin, stream.number); task.after == kNoTask) {
      const bool was_queued = record.end < stream.busy_until;
      (was_queued ? task.gap_s : task.latency_s) = in_seconds(was_queued ? gap : latency);
      unexplained_ += std::max<Nanos>(work.begin - std::max({latest_end_, record.end, stream.busy_until}), 0);
    }
    // A collective reads what the host has just launched in another stream.
    if (work.work == Work::communication && task.after == kNoTask && !records_.empty() &&
        records_.back()->end <= work.begin)
      task.after = static_cast<std::int32_t>(records_.size() - 1);
    const HostScope* counted = scope != nullptr ? index_[*scope].counted : nullptr;
    if (counted != nullptr) {
      task.cost = index_.cost(*counted);
      operator_times_[counted] += task.duration_s;
    }
    if (auto [known, is_new] = uses_tf32_.try_emplace(work.name); is_new) {
      known->second = is_named_as_tf32(names_[work.name]);
      graph_.has_fused_optimizer |=
          names_[work.name].contains("FusedOptimizer") || names_[work.name].contains("FusedAdam");
    }
    if (task.cost.precision == Precision::fp32 && uses_tf32_[work.name]) task.cost.precision = Precision::tf32;
    stream.last_task = static_cast<std::int32_t>(graph_.tasks.size());
    stream.busy_until = work.end;
    latest_end_ = std::max(latest_end_, work.end);
    first_begin_ = std::min(first_begin_, work.begin);
    by_end_.emplace(work.end, stream.last_task);
    graph_.tasks.push_back(task);
    records_.push_back(&work);
    operators_.push_back(counted);
  }

  // The name is the operator, and then its module or phase.
  std::int32_t name_sync(const CallRecord& record, const HostScope* scope) {
    const OperatorIndex::Place place = scope != nullptr ? index_[*scope] : OperatorIndex::Place{};
    std::string name = place.outermost != nullptr ? names_[place.outermost->name].substr(std::strlen("aten::"))
                       : names_[record.name].contains("Free") ? "free"
                       : names_[record.name].contains("Memcpy") ||
                               (graph_.calls.size() > 1 && graph_.calls.end()[-2].kind == CallKind::blocking_copy)
                           ? "copy"
                           : "synchronize";
    if (place.module != kNoModule) {
      name += '@' + index_.modules()[static_cast<std::size_t>(place.module)].name;
    } else if (const auto phase = host_.phase_at(record.begin).phase; phase && phase != Phase::other) {
      name += '@' + std::string(name_of(reported_as(*phase)));
    }
    const auto [entry, is_new] = sync_numbers_.try_emplace(name, static_cast<std::int32_t>(graph_.syncs.size()));
    if (is_new) graph_.syncs.push_back(std::move(name));
    return entry->second;
  }

  void describe_job() {
    constexpr std::string_view kUpdate = "Optimizer.step#";
    for (const HostScope& scope : trace_.scopes) {
      const std::string& name = names_[scope.name];
      if (name.starts_with(kUpdate)) graph_.optimizer = name.substr(kUpdate.size(), name.rfind('.') - kUpdate.size());
      graph_.has_fused_optimizer |= name.starts_with("aten::_fused_adam") || name.starts_with("aten::_fused_sgd");
      if (!graph_.batch_size && index_[scope].outermost == &scope && scope.thread == loop_thread_ &&
          scope.begin >= edges_.front() && host_.phase_at(scope.begin).phase != Phase::input)
        graph_.batch_size = find_batch_size(scope);
    }
  }

  // The first operator to get token ids, images or a layer's input shows the batch.
  [[nodiscard]] std::optional<double> find_batch_size(const HostScope& scope) const {
    for (const HostScope* inner = &scope;
         inner != std::to_address(trace_.scopes.end()) && index_[*inner].outermost == &scope; ++inner) {
      for (const Input& input : parse_inputs(trace_.inputs_of(*inner))) {
        const Shape& shape = input.shape();
        const bool is_a_batch =
            shape.size() > 2 ||
            (shape.size() == 2 && (input.precision() == Precision::integer || names_[inner->name] == "aten::linear"));
        if (is_a_batch && shape.front() >= 1) return shape.front();
      }
    }
    return std::nullopt;
  }

  void finish() {
    const double latency_s = latencies_.empty() ? 5e-6 : in_seconds(median_of(latencies_));
    const double gap_s = gaps_.empty() ? 1e-6 : std::max(in_seconds(median_of(gaps_)), 0.0);
    for (const auto [task, counted] : std::views::zip(graph_.tasks, operators_)) {
      if (task.latency_s == -1) task.latency_s = latency_s;
      if (task.gap_s == -1) task.gap_s = gap_s;
      if (counted != nullptr && task.duration_s > 0)
        task.share_of_operator = task.duration_s / operator_times_[counted];
    }
    const auto steps = std::ssize(device_ends_);
    graph_.steady_steps = steps - (skips_first_step_ ? 1 : 0);
    graph_.unexplained_s = in_seconds(unexplained_) / static_cast<double>(steps);
    graph_.measured_step_s = steps == 1 ? in_seconds(latest_end_ - first_begin_)
                                        : in_seconds(latest_end_ - std::max(device_ends_.front(), edges_.front())) /
                                              static_cast<double>(steps - 1);
  }

  Trace& trace_;
  const Names& names_;
  HostIndex host_;
  OperatorIndex index_;
  std::vector<Nanos> edges_;
  bool skips_first_step_ = false;
  std::int32_t loop_thread_ = 0;
  std::unordered_map<const CallRecord*, std::vector<const WorkRecord*>> launched_;
  std::vector<const CallRecord*> calls_;
  std::map<NameId, Nanos> usual_lengths_;
  std::vector<Nanos> event_times_;
  Nanos final_wait_ = INT64_MAX;

  Graph graph_;
  Nanos now_ = 0;
  std::map<std::uint32_t, Stream> streams_;
  std::vector<const WorkRecord*> records_;  // This and the next have an entry for each task.
  std::vector<const HostScope*> operators_;
  std::unordered_map<const HostScope*, double> operator_times_;
  std::unordered_map<NameId, bool> uses_tf32_;
  std::map<std::string, std::int32_t> sync_numbers_;
  std::multimap<Nanos, std::int32_t> by_end_;
  std::vector<Nanos> gaps_;
  std::vector<Nanos> latencies_;
  std::vector<Nanos> device_ends_;
  Nanos first_begin_ = INT64_MAX;
  Nanos latest_end_ = INT64_MIN / 2;
  Nanos unexplained_ = 0;
};

}  // namespace

std::optional<Graph> build_graph(StepTrace traced) {
  if (traced.trace.work.empty()) return std::nullopt;
  keep_busiest_device(traced.trace);
  return GraphBuilder(traced).build();
}

}  // namespace stallwatch::replay
