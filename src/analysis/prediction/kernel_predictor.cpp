#include "analysis/prediction/kernel_predictor.hpp"

#include <cmath>

#include "analysis/facts/facts.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "replay/device/changes.hpp"
#include "replay/device/playback.hpp"

namespace stallwatch {
namespace {

std::optional<replay::UnprofiledStep> find_unprofiled_step(const Facts& facts) {
  const auto& profile = facts.measured.profile;
  if (!profile || !profile->unprofiled_step_ms) return std::nullopt;
  replay::UnprofiledStep step{.time_s = *profile->unprofiled_step_ms / 1000};
  if (const TrainingLoop* loop = facts.steady_loop()) {
    constexpr double kRealWait = 0.1;
    const RankTotals& rank = loop->first();
    step.input_s = ms_per_step(rank, warm_s(rank, Phase::input) + warm_s(rank, Phase::worker_start)) / 1000;
    step.waits_for_workers =
        current_count(facts.measured.run, Setting::num_workers) > 0 && step.input_s > kRealWait * step.time_s;
  }
  return step;
}

}  // namespace

KernelPredictor::KernelPredictor(const Facts& facts, replay::Graph graph, TraceSource source)
    : is_imported_(source == TraceSource::import),
      loads_in_the_loop_(current_count(facts.measured.run, Setting::num_workers) == 0),
      steady_s_(facts.stretch.length()) {
  constexpr double kWorstReplay = 0.05;
  constexpr double kWorstCalibration = 0.1;
  constexpr double kMostUnexplained = 0.25;
  const RunSummary& run = facts.measured.run;
  const double error = ratio(replay::play_as_recorded(graph), graph.measured_step_s) - 1;
  const double unexplained = ratio(graph.unexplained_s, graph.measured_step_s);
  check_ = {.error_pct = 100 * error,
            .windows = 1,
            .replayed_s = graph.measured_step_s * static_cast<double>(graph.steady_steps)};
  if (graph.optimizer.empty()) graph.optimizer = find_value(run.settings, "optimizer").value_or("");
  graph.has_fused_optimizer |= find_value(run.settings, "fused_optimizer") == "true";
  if (const auto size = parse_double(find_value(run.settings, "batch_size").value_or(""))) graph.batch_size = size;
  calibration_ = replay::calibrate(std::move(graph), source, find_unprofiled_step(facts));
  if (std::abs(error) > kWorstReplay || std::abs(calibration_.error) > kWorstCalibration) {
    check_.decline = {.why = Decline::Why::inaccurate,
                      .amount = std::abs(error) > kWorstReplay ? error : calibration_.error};
  } else if (unexplained > kMostUnexplained) {
    check_.decline = {.why = Decline::Why::unexplained_gaps, .amount = unexplained};
  }
  if (facts.measured.throughput) per_s_ = facts.measured.throughput->per_s;
  if (const TrainingLoop* loop = facts.steady_loop())
    paused_share_ = warm_share(loop->first(), Phase::evaluation) + warm_share(loop->first(), Phase::checkpoint);
}

bool KernelPredictor::answers(const std::vector<replay::Change>& changes) const {
  const auto is_of_input = [](const replay::Change& change) {
    return change.name == "input" || change.name == kLoader;
  };
  // A trace does not show what the loader's workers do.
  const auto can_make = [&](const replay::Change& change) {
    return replay::can_rewrite_for(change) && (change.name != kLoader || loads_in_the_loop_);
  };
  return std::ranges::all_of(changes, can_make) && (is_imported_ || !std::ranges::all_of(changes, is_of_input));
}

void KernelPredictor::predict(Prediction& prediction) const {
  using replay::Outlook;
  // A GPU keeps its pace from run to run much better than its host does.
  constexpr double kBetweenGpuRuns = 0.03;
  constexpr double kBetweenHostRuns = 0.09;
  prediction.decline = check_.decline;
  if (prediction.decline) return;
  const std::vector<replay::Change> changes(prediction.changes.begin(), prediction.changes.end());
  replay::Graph changed = graph();
  const replay::Rewrite rewritten = replay::rewrite(changed, changes, Outlook::expected);
  if (!rewritten) {
    prediction.decline = {.why = Decline::Why::refused, .subject = rewritten.error()};
    return;
  }
  const auto speedup_of = [&](const replay::Graph& before, Outlook outlook) {
    replay::Graph after = before;
    const double work = replay::rewrite(after, changes, outlook).value_or(replay::Rewritten{}).work;
    const double time = ratio(replay::play_steadily(after).time_s, replay::play_steadily(before).time_s) / work;
    return 1 / std::max(paused_share_ + ((1 - paused_share_) * time), 1e-4);
  };
  const double speedup = speedup_of(graph(), Outlook::expected);
  std::vector all{speedup, speedup_of(graph(), Outlook::worst), speedup_of(graph(), Outlook::best)};
  for (const replay::Graph& other : calibration_.alternatives) all.push_back(speedup_of(other, Outlook::expected));
  const replay::SteadyStep step = replay::play_steadily(changed);
  const double noise = step.device_s >= step.host_s ? kBetweenGpuRuns : kBetweenHostRuns;
  const double margin = std::exp(noise + (0.04 * std::abs(std::log(speedup))) + std::abs(calibration_.error));
  const bool is_gpu_next = step.device_s >= step.host_s;
  prediction.is_estimate = rewritten->is_estimate;
  prediction.gain = {.speedup = speedup,
                     .low = std::max(std::ranges::min(all) / margin, std::ranges::min(all) > 1.01 ? 1.0 : 0.0),
                     .high = std::ranges::max(all) * margin,
                     .saves_s = steady_s_ * (1 - (1 / speedup)),
                     .per_s = per_s_.transform([&](double per_s) { return per_s * speedup / rewritten->work; }),
                     .next_bottleneck = step.time_s == changed.shortest_step_s ? kLoader
                                        : is_gpu_next                          ? "gpu"
                                                                               : "host",
                     .next_busy_share = std::min(
                         ratio(std::max({step.device_s, step.host_s, changed.shortest_step_s}), step.time_s), 1.0)};
}

}  // namespace stallwatch
