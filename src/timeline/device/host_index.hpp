// Answers what a trace's host was doing at a moment.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "timeline/device/trace.hpp"

namespace stallwatch {

class HostIndex {
 public:
  explicit HostIndex(Trace& trace) : trace_(trace) {
    // A runtime call comes before the driver call that it makes, which has the same correlation.
    sort_once(trace.calls, [](const CallRecord& call) { return std::tuple{call.correlation, call.begin}; });
    sort_once(trace.scopes, [](const HostScope& scope) { return std::tuple{scope.thread, scope.begin, -scope.end}; });
    parents_.reserve(trace.scopes.size());
    for (const HostScope& scope : trace.scopes) {
      const HostScope* parent = parents_.empty() ? nullptr : &scope - 1;
      while (parent != nullptr && (parent->thread != scope.thread || parent->end < scope.end)) parent = around(*parent);
      parents_.push_back(parent);
    }
  }

  // Returns null if the call is not in the trace.
  [[nodiscard]] const CallRecord* launch_of(const WorkRecord& work) const {
    const auto call = std::ranges::lower_bound(trace_.calls, work.correlation, {}, &CallRecord::correlation);
    return work.correlation != 0 && call != trace_.calls.end() && call->correlation == work.correlation ? &*call
                                                                                                        : nullptr;
  }

  [[nodiscard]] const HostScope* innermost(std::int32_t thread, Nanos time) const {
    const auto after =
        std::ranges::upper_bound(trace_.scopes, std::tuple{thread, time}, {},
                                 [](const HostScope& scope) { return std::tuple{scope.thread, scope.begin}; });
    const HostScope* scope = after != trace_.scopes.begin() && after[-1].thread == thread ? &after[-1] : nullptr;
    while (scope != nullptr && scope->end < time) scope = around(*scope);
    return scope;
  }

  [[nodiscard]] const HostScope* around(const HostScope& scope) const {
    return parents_[static_cast<std::size_t>(&scope - trace_.scopes.data())];
  }

  // Returns how long the thread waited for an item during that period.
  [[nodiscard]] Nanos starved(std::int32_t thread, Nanos begin, Nanos end) const {
    const auto key = [](const HostScope& scope) { return std::tuple{scope.thread, scope.begin}; };
    const auto overlap = [&](const HostScope* scope) {
      return scope != nullptr && scope->kind == ScopeKind::starved
                 ? std::min(scope->end, end) - std::max(scope->begin, begin)
                 : 0;
    };
    Nanos time = overlap(innermost(thread, begin));
    for (auto scope = std::ranges::upper_bound(trace_.scopes, std::tuple{thread, begin}, {}, key);
         scope != trace_.scopes.end() && key(*scope) < std::tuple{thread, end}; ++scope) {
      time += overlap(&*scope);
    }
    return std::clamp<Nanos>(time, 0, end - begin);
  }

  struct PhaseUntil {
    std::optional<Phase> phase;
    Nanos end = 0;
  };

  [[nodiscard]] PhaseUntil phase_at(Nanos time) const {
    const auto next = std::ranges::upper_bound(trace_.phases, time, {}, &PhaseStart::time);
    return {.phase = next != trace_.phases.begin() ? std::optional(next[-1].phase) : std::nullopt,
            .end = next != trace_.phases.end() ? next->time : INT64_MAX};
  }

 private:
  static void sort_once(auto& events, const auto& key) {
    if (!std::ranges::is_sorted(events, {}, key)) std::ranges::stable_sort(events, {}, key);
  }

  const Trace& trace_;
  std::vector<const HostScope*> parents_;
};

}  // namespace stallwatch
