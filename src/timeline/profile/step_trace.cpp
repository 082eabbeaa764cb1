#include "timeline/profile/step_trace.hpp"

#include <ranges>

#include "timeline/profile/operator_index.hpp"

namespace stallwatch {
namespace {

class ProfileSummer {
 public:
  ProfileSummer(Trace& trace, const Names& names)
      : trace_(trace),
        names_(names),
        host_(trace),
        index_(trace, host_, names),
        steps_(whole_steps(trace)),
        own_(trace.scopes.size()) {}

  Profile sum(ProfileFacts facts) {
    profile_.modules = index_.modules();
    time_scopes();
    for (const WorkRecord& work : trace_.work) add_work(work);
    add_scopes();
    add_time_outside_scopes();
    facts.steps = std::max<std::int64_t>(std::ssize(trace_.step_edges) - 1, 0);
    facts.length_ns = steps_.end - steps_.begin;
    facts.pageable_upload_ns = pageable_upload_ns_;
    facts.has_all_flops = has_all_flops() ? 1 : 0;
    profile_.facts = std::move(facts);
    for (auto& [key, row] : rows_) {
      std::tie(row.module, std::ignore, row.part, row.precision) = key;
      row.name = names_[std::get<1>(key)];
      profile_.operators.push_back(std::move(row));
    }
    return std::move(profile_);
  }

 private:
  // This is a scope's own share, without the scopes inside it.
  struct Own {
    Nanos host_ns = 0;
    Nanos device_ns = 0;
    std::int64_t launches = 0;
    bool uses_tf32 = false;
    bool communicates = false;
    const HostScope* costliest = nullptr;  // For an operator with a formula, this one inside it does the work.
  };

  Own& own(const HostScope& scope) { return own_[index_.number_of(scope)]; }
  [[nodiscard]] Nanos length_of(const HostScope& scope) const { return steps_.overlap(scope.begin, scope.end); }
  [[nodiscard]] bool is_of_the_loop(const HostScope& scope) const {
    return trace_.loop_thread == 0 || scope.thread == trace_.loop_thread || index_[scope].is_backward;
  }

  [[nodiscard]] StepPart part_at(Nanos time) const {
    switch (host_.phase_at(time).phase.transform(reported_as).value_or(Phase::other)) {
      case Phase::forward: return StepPart::forward;
      case Phase::backward: return StepPart::backward;
      case Phase::optimizer: return StepPart::optimizer;
      case Phase::input: return StepPart::input;
      default: return StepPart::other;
    }
  }

  OperatorTotals& row_for(const HostScope* scope, Nanos time, NameId name, Precision precision = {}) {
    const OperatorIndex::Place place = scope != nullptr ? index_[*scope] : OperatorIndex::Place{};
    const StepPart outside = part_at(time);
    const bool is_in_model = place.module != kNoModule && outside != StepPart::input;
    return rows_[{is_in_model ? place.module : kNoModule, name,
                  place.is_backward ? StepPart::backward
                  : is_in_model     ? StepPart::forward
                                    : outside,
                  precision}];
  }

  void time_scopes() {
    for (const HostScope& scope : trace_.scopes) {
      if (scope.kind != ScopeKind::operation && scope.kind != ScopeKind::module) continue;
      own(scope).host_ns += length_of(scope);
      if (const HostScope* parent = timed_around(host_.around(scope))) {
        own(*parent).host_ns -= length_of(scope);
      } else if (is_of_the_loop(scope) && length_of(scope) > 0) {
        outermost_.push_back({std::max(scope.begin, steps_.begin), std::min(scope.end, steps_.end)});
      }
    }
  }

  // Annotations are passed over, since one may hold any part of the step.
  [[nodiscard]] const HostScope* timed_around(const HostScope* scope) const {
    while (scope != nullptr && scope->kind != ScopeKind::operation && scope->kind != ScopeKind::module)
      scope = host_.around(*scope);
    return scope;
  }

  void add_work(const WorkRecord& work) {
    const CallRecord* call = host_.launch_of(work);
    if (call == nullptr || !steps_.holds(call->begin)) return;
    const HostScope* scope = timed_around(host_.innermost(call->thread, call->begin));
    const bool is_counted = scope != nullptr && index_[*scope].counted != nullptr;
    const Nanos time = work.end - work.begin;
    auto [traits, is_new] = kernel_traits_.try_emplace(work.name);
    const std::string& name = names_[work.name];
    if (is_new) traits->second = {is_named_as_matmul(name), is_named_as_elementwise(name), is_named_as_tf32(name)};
    device_ns_ += time;
    pageable_upload_ns_ += work.work == Work::upload && is_pageable(name) ? time : 0;
    const bool is_custom = scope == nullptr || (index_[*scope].outermost == nullptr && !is_counted);
    const bool may_multiply =
        traits->second.multiplies || (is_custom && work.work == Work::kernel && !traits->second.is_elementwise);
    uncounted_device_ns_ += !is_counted && may_multiply ? time : 0;
    // Compiled code and CUDA graphs launch kernels from no operator, so each kernel stands for one.
    if (is_custom) {
      OperatorTotals& row = row_for(scope, call->begin, work.name);
      ++row.count;
      ++row.launches;
      row.device_ns += time;
      row.communicates = work.work == Work::communication ? 1 : 0;
      return;
    }
    own(*scope).device_ns += time;
    ++own(*scope).launches;
    own(*scope).communicates = work.work == Work::communication;
    if (is_counted) own(*index_[*scope].counted).uses_tf32 |= traits->second.uses_tf32;
  }

  void add_scopes() {
    const auto time_of = [&](const HostScope& scope) { return std::pair{own(scope).device_ns, own(scope).host_ns}; };
    for (const HostScope& scope : trace_.scopes) {
      const HostScope* counted = index_[scope].counted;
      if (counted == nullptr || scope.kind != ScopeKind::operation) continue;
      const HostScope*& costliest = own(*counted).costliest;
      if (costliest == nullptr || time_of(scope) > time_of(*costliest)) costliest = &scope;
    }
    for (const HostScope& scope : trace_.scopes) {
      const bool is_counted = is_of_the_loop(scope) || own(scope).launches > 0;
      if (!is_counted || (length_of(scope) == 0 && !steps_.holds(scope.begin))) continue;
      if (scope.kind == ScopeKind::operation) add_operator(scope);
      if (scope.kind != ScopeKind::module) continue;
      OperatorTotals& row = row_for(&scope, scope.begin, kNoName);
      ++row.count;
      row.host_ns += own(scope).host_ns;
      if (const auto& place = index_[scope]; place.module != kNoModule && !place.is_backward)
        ++profile_.modules[static_cast<std::size_t>(place.module)].calls;
    }
  }

  void add_operator(const HostScope& scope) {
    const OperatorIndex::Place& place = index_[scope];
    const bool does_the_work = place.counted != nullptr && own(*place.counted).costliest == &scope;
    OperatorCost cost = index_.cost(does_the_work ? *place.counted : scope);
    if (!does_the_work) cost = {.bytes = place.counted == &scope ? 0 : cost.bytes};
    if (does_the_work && cost.precision == Precision::fp32 && own(*place.counted).uses_tf32)
      cost.precision = Precision::tf32;
    lacks_shapes_ = lacks_shapes_ || (does_the_work && index_.cost(*place.counted).bytes == 0) ||
                    (cost.kind == OperatorKind::convolution && cost.flops == 0 && !place.is_backward);
    const Own& times = own(scope);
    OperatorTotals& row = row_for(&scope, scope.begin, scope.name, cost.precision);
    ++row.count;
    row.host_ns += times.host_ns;
    row.device_ns += times.device_ns;
    row.launches += times.launches;
    row.flops += cost.flops;
    row.recomputed_flops += place.is_recomputed ? cost.flops : 0;
    row.bytes += cost.bytes;
    row.communicates |= times.communicates ? 1 : 0;
    if (place.counted == nullptr) uncounted_host_ns_[scope.name] += times.host_ns;
  }

  void add_time_outside_scopes() {
    std::ranges::sort(outermost_, {}, &TracedTime::begin);
    outermost_.push_back({steps_.end, steps_.end});
    for (Nanos from = steps_.begin; const auto [begin, end] : outermost_) {
      while (from < begin) {
        const Nanos to = std::min(begin, host_.phase_at(from).end);
        row_for(nullptr, from, kNoName).host_ns += to - from;
        from = to;
      }
      from = std::max(from, end);
    }
  }

  [[nodiscard]] bool has_all_flops() const {
    constexpr Nanos kNegligiblePart = 50;
    if (lacks_shapes_ || trace_.inputs.empty()) return false;
    if (device_ns_ > 0) return uncounted_device_ns_ * kNegligiblePart < device_ns_;
    // An operator that only calls others has little time of its own.
    return std::ranges::none_of(uncounted_host_ns_, [&](const auto& each) {
      return each.second * kNegligiblePart > steps_.end - steps_.begin && is_named_as_matmul(names_[each.first]) &&
             !names_[each.first].contains("Backward");
    });
  }

  struct KernelTraits {
    bool multiplies = false;
    bool is_elementwise = false;
    bool uses_tf32 = false;
  };

  const Trace& trace_;
  const Names& names_;
  HostIndex host_;
  OperatorIndex index_;
  TracedTime steps_;
  std::vector<Own> own_;
  std::vector<TracedTime> outermost_;
  std::map<std::tuple<std::int64_t, NameId, StepPart, Precision>, OperatorTotals> rows_;
  std::unordered_map<NameId, KernelTraits> kernel_traits_;
  std::unordered_map<NameId, Nanos> uncounted_host_ns_;
  Nanos device_ns_ = 0;
  Nanos pageable_upload_ns_ = 0;
  Nanos uncounted_device_ns_ = 0;
  bool lacks_shapes_ = false;
  Profile profile_;
};

}  // namespace

Profile sum_profile(ProfileFacts facts, Trace& trace, const Names& names) {
  mark_collectives(trace, names);
  return ProfileSummer(trace, names).sum(std::move(facts));
}

}  // namespace stallwatch
