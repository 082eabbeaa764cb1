#include "import/torch_phases.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "import/torch_trace.hpp"
#include "steps/step_tracker.hpp"

namespace stallwatch {
namespace {

enum class Sign : std::uint8_t { none, step, input, backward, optimizer, chore, computing };

Sign sign_of(std::string_view name, ScopeKind kind) {
  constexpr std::array kChores{
      "aten::to",    "aten::_to_copy", "aten::copy_", "aten::item",      "aten::_local_scalar_dense",
      "aten::zero",  "aten::empty",    "aten::fill_", "aten::ones_like", "aten::pin_memory",
      "aten::detach"};
  if (kind == ScopeKind::module) return Sign::none;
  if (name == "ProfilerStep" || name == kStepEdge) return Sign::step;
  if (name.starts_with("enumerate(DataLoader)")) return Sign::input;
  if (name.starts_with("Optimizer.step")) return Sign::optimizer;
  if (kind == ScopeKind::range) return name.starts_with("Optimizer.") ? Sign::chore : Sign::none;
  if (name.starts_with("autograd::engine") || name.contains("Backward") || name.ends_with("AccumulateGrad"))
    return Sign::backward;
  const bool is_chore =
      std::ranges::any_of(kChores, [&](const char* chore) { return name.starts_with(chore); }) && name != "aten::topk";
  return is_chore ? Sign::chore : Sign::computing;
}

struct Stretch {
  Nanos begin = 0;
  Nanos end = 0;
  Sign sign{};
  NameId name = kNoName;
};

// Returns, in order, the stretches that lie inside no other, with neighbours of one kind joined.
std::vector<Stretch> outermost(std::vector<Stretch> all) {
  std::ranges::sort(all, {}, [](const Stretch& each) { return std::pair{each.begin, -each.end}; });
  std::vector<Stretch> kept;
  for (const Stretch& each : all) {
    if (kept.empty() || each.begin >= kept.back().end) {
      const bool goes_on = !kept.empty() && kept.back().sign == each.sign &&
                           (each.sign == Sign::backward || each.sign == Sign::computing);
      if (goes_on) {
        kept.back().end = each.end;
      } else {
        kept.push_back(each);
      }
    } else if (kept.back().sign == Sign::backward && each.sign == Sign::backward) {
      kept.back().end = std::max(kept.back().end, each.end);
    }
  }
  return kept;
}

// Plays a trace's events to the step tracker at their own times, and collects what it finds.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the tracker takes its host as a template argument.
struct TraceHost : steps::Host {
  Nanos time = 0;
  std::vector<PhaseStart> phases;
  std::vector<Nanos> step_ends;

  void go_to(Nanos later) { time = std::max(time, later); }
  [[nodiscard]] Nanos now() const { return time; }
  void enter(Phase phase) { phases.push_back({.time = time, .phase = phase}); }
  void end_step(const steps::Step& step) { step_ends.push_back(step.end); }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

// A trace shows no model calls, so the computing that leads up to a backward pass stands for one. Where the profiler
// has marked the steps, `marks` has their ends, and the optimizer's calls are only a phase.
void play(const std::vector<Stretch>& stretches, const std::vector<Nanos>& marks, TraceHost& host) {
  steps::StepTracker tracker(host);
  tracker.begin(true);
  tracker.set_has_optimizer(true);
  std::optional<Nanos> computing_since;
  auto mark = marks.begin();
  const auto end_marked_steps = [&](Nanos until) {
    for (; mark != marks.end() && *mark <= until; ++mark) {
      host.go_to(*mark);
      tracker.end_step();
      computing_since.reset();
    }
  };
  for (const Stretch& each : stretches) {
    end_marked_steps(each.begin);
    if (each.sign == Sign::computing) computing_since = computing_since.value_or(each.begin);
    if (each.sign == Sign::computing || each.sign == Sign::chore) continue;
    if (const auto since = std::exchange(computing_since, std::nullopt); since && each.sign == Sign::backward) {
      host.go_to(*since);
      tracker.phases().begin_forward();
    }
    const Phase phase = each.sign == Sign::input      ? Phase::input
                        : each.sign == Sign::backward ? Phase::backward
                                                      : Phase::optimizer;
    const bool is_update = phase == Phase::optimizer && marks.empty();
    host.go_to(each.begin);
    is_update ? tracker.begin_update(each.name) : tracker.enter(phase);
    end_marked_steps(each.end - 1);
    host.go_to(each.end);
    is_update ? tracker.end_update({.optimizer = each.name}) : tracker.leave(phase);
  }
  end_marked_steps(INT64_MAX);
}

}  // namespace

TracedLoop find_phases(Trace& trace, const Names& names) {
  std::unordered_map<NameId, Sign> signs;
  const auto sign = [&](const HostScope& scope) {
    const auto [entry, is_new] = signs.try_emplace(scope.name);
    if (is_new) entry->second = sign_of(names[scope.name], scope.kind);
    return entry->second;
  };
  const Sign step = std::ranges::contains(trace.scopes, Sign::step, sign) ? Sign::step : Sign::optimizer;
  const auto first = std::ranges::find(trace.scopes, step, sign);
  if (first == trace.scopes.end()) return {};
  trace.loop_thread = first->thread;

  TracedLoop loop;
  std::vector<Stretch> stretches;
  std::vector<Nanos> marks;
  Nanos begin = INT64_MAX;
  for (const HostScope& scope : trace.scopes) {
    const Sign seen = sign(scope);
    if (seen == Sign::none || (scope.thread != trace.loop_thread && seen != Sign::backward)) continue;
    if (seen == Sign::step) marks.push_back(scope.end);
    if (seen == step || step == Sign::optimizer) begin = std::min(begin, scope.begin);
    if (seen != Sign::step)
      stretches.push_back({.begin = scope.begin, .end = scope.end, .sign = seen, .name = scope.name});
    loop.loads_in_the_loop =
        loop.loads_in_the_loop || (seen == Sign::input && names[scope.name].contains("SingleProcess"));
  }
  std::ranges::sort(marks);
  if (step == Sign::step && names[first->name] == kStepEdge) {
    begin = marks.front();
    marks.erase(marks.begin());
  }
  TraceHost host{.time = begin};
  play(outermost(std::move(stretches)), marks, host);
  trace.phases = std::move(host.phases);
  loop.step_ends = std::move(host.step_ends);
  auto& edges = trace.step_edges = loop.step_ends;
  edges.insert(edges.begin(), begin);
  // The profiler begins one more step just before it stops.
  constexpr Nanos kLeastPartOfAStep = 20;
  if (edges.size() > 2 && (edges.end()[-1] - edges.end()[-2]) * kLeastPartOfAStep < edges.end()[-2] - edges.end()[-3])
    edges.pop_back();
  return loop;
}

}  // namespace stallwatch
