// Work outside the model takes much of each step, or leaves the GPU idle.
#include "analysis/facts/samples.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

Cause computes_or_waits(const TrainingLoop* loop, double share) {
  const StageReport* trainer = loop != nullptr ? loop->stage(kTrainer) : nullptr;
  return trainer != nullptr && trainer->time.outside >= share / 2 ? Cause::stage_wait : Cause::stage_cpu;
}

// Such a line, as `trainer.fit()` is, stands for all of the framework's own work, and also holds its backward passes.
bool only_starts_a_framework(const TrainingLoop& loop, const HotLine& line) {
  if (!line.inside || loop.setting("framework").empty()) return false;
  const auto is_backward = [](const LineTotals& row) { return row.part == name_of(Phase::backward); };
  return std::ranges::none_of(loop.whole.lines, is_backward) ||
         std::ranges::any_of(loop.whole.lines, [&](const LineTotals& row) {
           return is_backward(row) && row.file == line.place.file && row.line == line.place.line;
         });
}

Findings find_beside_gpu(const Facts& facts, const DeviceView& device) {
  const double idle = device.shares.idle_for(Idle::host);
  if (idle < 0.2 || !device.timed) return {};
  const TrainingLoop* loop = facts.loop ? &*facts.loop : nullptr;
  // Outside training, the pipeline's rule knows which stage leaves the GPU idle, and why.
  if (const Cause cause = loop == nullptr ? judge_pipeline(facts).cause : Cause::unknown;
      cause != Cause::unknown && cause != Cause::device)
    return {};
  const auto& by_phase = device.timed->host_work_ns;
  const auto phase = static_cast<Phase>(std::ranges::max_element(by_phase) - by_phase.begin());
  Finding finding = on_gpu(device, computes_or_waits(loop, idle), idle,
                           HostWork{.phase = loop != nullptr ? std::optional(phase) : std::nullopt});
  finding.target = loop != nullptr ? kTrainer : "main";
  if (const RankTotals* rank = find_rank(facts.whole, device.rank); loop != nullptr && rank != nullptr)
    finding.line = loop->line_in(*rank, phase);
  return {finding};
}

}  // namespace

Findings find_work_outside_model(const Facts& facts) {
  constexpr double kWorthFixing = 0.3;
  if (const DeviceView* device = timeline_to_judge(facts)) return find_beside_gpu(facts, *device);
  const TrainingLoop* loop = facts.steady_loop();
  // Beside a GPU that is not timed, the host's time may be hidden behind the GPU's, or be a wait for it.
  if (loop == nullptr || loop->setting("device") != "cpu" || loop->stage(kTrainer) == nullptr) return {};
  const RankTotals& rank = loop->typical([](const RankTotals& each) { return warm_share(each, Phase::other); });
  auto line = loop->line_in(rank, Phase::other);
  if (!line) return {};
  const double logging =
      known_share(facts.steady, kTrainer, known_frame::kLogging) * loop->stage(kTrainer)->time.busy();
  const bool is_logging = logging >= kWorthFixing;
  if (!is_logging && only_starts_a_framework(*loop, line->line)) return {};
  // A forward() that is called directly runs ahead of its first module.
  if (line->line.place.function == "forward") return {};
  const double share = is_logging ? logging : warm_share(rank, Phase::other) * line->line.share;
  if (share < kWorthFixing) return {};
  const double median_ms = rank.step_durations.quantile_ns(0.5).value_or(0) / kMillisecond;
  const bool is_in_most_steps = median_ms > 0.8 * ms_per_step(rank, warm_s(rank));
  std::vector<Fix> fixes;
  if (is_logging && is_in_most_steps) {
    constexpr int kUsualInterval = 50;
    fixes = {estimated_fix(facts, Setting::log_interval, std::to_string(kUsualInterval),
                           share * (1 - (1.0 / kUsualInterval)))};
    if (loop->setting("framework").empty()) fixes.front().line = line->line.place;
  }
  return exposed(facts,
                 {.cause = computes_or_waits(loop, share),
                  .target = kTrainer,
                  .lost_s = share * warm_s(rank),
                  .share = warm_share(rank, Phase::other),
                  .evidence = OutsideModel{.total_s = warm_s(rank, Phase::other), .is_in_most_steps = is_in_most_steps},
                  .line = std::move(line),
                  .fixes = std::move(fixes)});
}

}  // namespace stallwatch
