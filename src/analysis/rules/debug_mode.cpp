// Anomaly detection, a tracer, a profiler or the like was left on.
#include "analysis/facts/samples.hpp"
#include "analysis/rules/rules.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

// The time that a mode slows, besides what is seen in its own frames.
enum class Slows : std::uint8_t { nothing_else, python, operators, gil, everything };

struct DebugModeRow {
  Setting setting;  // Its name is the one that hooks/debug_modes.py notes.
  Slows slows;
  std::string_view frame;
};

constexpr auto kDebugModes = std::to_array<DebugModeRow>({
    {Setting::detect_anomaly, Slows::nothing_else, known_frame::kAnomalyDetection},
    {Setting::overflow_check, Slows::nothing_else, known_frame::kOverflowCheck},
    {Setting::settrace, Slows::python, known_frame::kTracer},
    {Setting::setprofile, Slows::python},
    {Setting::monitoring, Slows::python},
    {Setting::coverage, Slows::python},
    {Setting::debugger, Slows::python},
    {Setting::cprofile, Slows::python},
    {Setting::dev_mode, Slows::python},
    {Setting::tracemalloc, Slows::python, known_frame::kTracemalloc},
    {Setting::torch_profiler, Slows::operators, known_frame::kTorchProfiler},
    {Setting::lightning_profiler, Slows::operators, known_frame::kLightningProfiler},
    {Setting::memory_metrics, Slows::gil},
    {Setting::onnx_profiler, Slows::nothing_else},
    {Setting::cuda_launch_blocking, Slows::everything},
    {Setting::distributed_debug, Slows::everything},
});

// Returns the share of the time that the mode can have taken at most, if it is more than that of its own frames.
double slowed_share(const Facts& facts, Slows slows) {
  const Limit& limit = *facts.limit;
  switch (slows) {
    case Slows::operators: {
      // Each operator is called from Python, and its record costs at least as much again outside the GIL.
      const double calling = limit.stage.time.computing * python_share(limit.totals);
      return std::min(2 * calling, limit.stage.time.computing);
    }
    case Slows::python: return limit.stage.time.gil + (limit.stage.time.computing * python_share(limit.totals));
    case Slows::gil: return limit.stage.time.gil + limit.stage.time.core_wait;
    case Slows::everything:
      return std::max(facts.device ? 1 - facts.device->shares.busy : 0,
                      facts.loop ? ratio(exchange_s(facts.loop->first()), warm_s(facts.loop->first())) : 0);
    case Slows::nothing_else: break;
  }
  return 0;
}

}  // namespace

Findings find_debug_mode(const Facts& facts) {
  constexpr double kShowsItIsOn = 0.1;
  constexpr double kWorthFixing = 0.2;
  if (!facts.limit) return {};
  const StageReport& stage = facts.limit->stage;
  const std::string noted = find_value(facts.measured.run.settings, "debug_modes").value_or("none");
  Findings findings;
  for (const DebugModeRow& mode : kDebugModes) {
    const bool is_noted = std::ranges::contains(split(noted, ","), std::string_view(traits_of(mode.setting).name)) ||
                          current_value(facts.measured.run, mode.setting) == kOn;
    const double own_share = known_share(facts.steady, stage.name, mode.frame) * stage.time.busy();
    // A mode that is on for only a part of each step may be off whenever the hooks look.
    if (!is_noted && (noted != "none" || own_share < kShowsItIsOn)) continue;
    const double share = std::max(own_share, slowed_share(facts, mode.slows));
    // A tracer costs a job that runs little Python nothing.
    if (mode.slows == Slows::python && share < kWorthFixing) continue;
    const bool is_measured = own_share >= kShowsItIsOn && 2 * own_share > share;
    Fix fix =
        is_measured ? estimated_fix(facts, mode.setting, kOff, own_share) : untested_fix(facts, mode.setting, kOff);
    fix.from = kOn;
    // Its checks for NaN run in native code, so its frames show only a part of its cost.
    const bool is_always_costly = mode.setting == Setting::detect_anomaly;
    Finding finding{
        .cause = Cause::debug_mode,
        .priority = share >= kWorthFixing ? Priority::root_cause
                    : is_always_costly    ? Priority::waste
                                          : Priority::minor,
        .target = traits_of(mode.setting).name,
        .stage = stage.name,
        .lost_s = share * facts.stretch.length(),
        .share = is_measured ? own_share : share,
        .evidence =
            DebugMode{.setting = mode.setting, .is_measured = is_measured, .slows_python = mode.slows == Slows::python},
        .fixes = {std::move(fix)}};
    if (!facts.loop) finding.confidence = is_measured ? Confidence::high : Confidence::low;
    std::ranges::move(exposed(facts, std::move(finding)), std::back_inserter(findings));
  }
  return findings;
}

}  // namespace stallwatch
