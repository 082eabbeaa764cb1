#include "import/torch_phases.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

namespace stallwatch {
namespace {

enum class Sign : std::uint8_t { none, step, input, backward, optimizer, chore, computing };

Sign sign_of(std::string_view name, ScopeKind kind) {
  constexpr std::array kChores{
      "aten::to",    "aten::_to_copy", "aten::copy_", "aten::item",      "aten::_local_scalar_dense",
      "aten::zero",  "aten::empty",    "aten::fill_", "aten::ones_like", "aten::pin_memory",
      "aten::detach"};
  if (name == "ProfilerStep") return Sign::step;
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
};

// What the loop's thread does outside any other of these, and the backward passes of any thread. In order.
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

// Forward is the computing that leads up to a backward pass, from its first operator.
void mark_phases(const std::vector<Stretch>& stretches, const std::vector<Nanos>& step_ends,
                 std::vector<PhaseStart>& phases) {
  const auto enter = [&](Nanos time, Phase phase) {
    phases.push_back({.time = std::max(time, phases.back().time), .phase = phase});
  };
  std::optional<Nanos> computing_since;
  auto step_end = step_ends.begin();
  for (const Stretch& each : stretches) {
    for (; step_end != step_ends.end() && *step_end <= each.begin; ++step_end) computing_since.reset();
    if (each.sign == Sign::computing) computing_since = computing_since.value_or(each.begin);
    if (each.sign == Sign::computing || each.sign == Sign::chore) continue;
    if (each.sign == Sign::backward && computing_since) enter(*computing_since, Phase::forward);
    computing_since.reset();
    enter(each.begin, each.sign == Sign::input      ? Phase::input
                      : each.sign == Sign::backward ? Phase::backward
                                                    : Phase::optimizer);
    enter(each.end, Phase::other);
  }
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
  Nanos begin = INT64_MAX;
  for (const HostScope& scope : trace.scopes) {
    const Sign seen = sign(scope);
    if (seen == Sign::none || (scope.thread != trace.loop_thread && seen != Sign::backward)) continue;
    if (seen == step) loop.step_ends.push_back(scope.end);
    if (seen == step || step == Sign::optimizer) begin = std::min(begin, scope.begin);
    if (seen != Sign::step) stretches.push_back({.begin = scope.begin, .end = scope.end, .sign = seen});
    loop.loads_in_the_loop =
        loop.loads_in_the_loop || (seen == Sign::input && names[scope.name].contains("SingleProcess"));
  }
  std::ranges::sort(loop.step_ends);
  trace.phases = {{.time = begin, .phase = Phase::other}};
  mark_phases(outermost(std::move(stretches)), loop.step_ends, trace.phases);
  return loop;
}

}  // namespace stallwatch
