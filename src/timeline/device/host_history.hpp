// Keeps what a process's threads did recently, until the device's records for that time arrive.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "timeline/device/trace.hpp"

namespace stallwatch {

class HostHistory {
 public:
  void add(std::int32_t thread, std::span<const Event> events) {
    std::vector<HostScope>& open = open_[thread];
    for (const Event& event : events) {
      if (event.kind == Kind::span_begin || event.kind == Kind::call_begin) {
        begin(open, {.begin = event.time, .name = event.subject, .thread = thread, .kind = ScopeKind::range});
      } else if (event.kind == Kind::wait_begin && event.arg == static_cast<std::uint32_t>(WaitReason::get)) {
        begin(open, {.begin = event.time, .thread = thread, .kind = ScopeKind::starved});
      } else if (event.kind == Kind::span_end || event.kind == Kind::call_end || event.kind == Kind::wait_end) {
        end(open, event.subject, event.time);
      } else if (event.kind == Kind::phase && event.subject < kPhases) {
        keep(phases_, {.time = event.time, .phase = static_cast<Phase>(event.subject)});
        loop_thread_ = thread;
      } else if (event.kind == Kind::step || event.kind == Kind::skipped_step) {
        keep(step_ends_, event.time);
      } else if (event.kind == Kind::gap || event.kind == Kind::thread_end) {
        open.clear();
      }
    }
    if (open.empty()) open_.erase(thread);
  }

  // A range that reaches past either end has only a part of its work in the trace, so it gets no side on the device.
  void fill_in(Trace& trace, Nanos from, Nanos to) const {
    const auto take = [&](HostScope scope) {
      if (scope.end < from || scope.begin > to) return;
      if (scope.kind == ScopeKind::range && (scope.begin < from || scope.end > to)) scope.kind = ScopeKind::operation;
      trace.scopes.push_back(scope);
    };
    std::ranges::for_each(scopes_, take);
    for (const auto& [thread, open] : open_) std::ranges::for_each(open, take);
    trace.phases.assign(phases_.begin(), phases_.end());
    std::ranges::stable_sort(trace.phases, {}, &PhaseStart::time);
    trace.loop_thread = loop_thread_;
    std::ranges::copy_if(step_ends_, std::back_inserter(trace.step_edges),
                         [&](Nanos time) { return time >= from && time <= to; });
    std::ranges::sort(trace.step_edges);
  }

 private:
  static constexpr std::size_t kMostKept = 1 << 17;
  static constexpr std::size_t kDeepest = 256;
  static constexpr Nanos kLongestKept = 10 * kSecond;

  static void begin(std::vector<HostScope>& open, HostScope scope) {
    scope.end = INT64_MAX;
    if (open.size() < kDeepest) open.push_back(scope);
  }

  void end(std::vector<HostScope>& open, NameId name, Nanos time) {
    const auto found = std::ranges::find_last(open, name, &HostScope::name);
    if (found.empty()) return;
    found.front().end = time;
    keep(scopes_, found.front());
    open.erase(found.begin());
  }

  static Nanos time_of(const HostScope& scope) { return scope.end; }
  static Nanos time_of(Nanos time) { return time; }
  static Nanos time_of(const PhaseStart& start) { return start.time; }

  template <class Item>
  static void keep(std::deque<Item>& kept, const Item& item) {
    kept.push_back(item);
    while (kept.size() > kMostKept || (kept.size() > 1 && time_of(kept[1]) < time_of(item) - kLongestKept))
      kept.pop_front();
  }

  std::map<std::int32_t, std::vector<HostScope>> open_;
  std::deque<HostScope> scopes_;
  std::deque<PhaseStart> phases_;
  std::deque<Nanos> step_ends_;
  std::int32_t loop_thread_ = 0;
};

}  // namespace stallwatch
