#include "analysis/prediction/saving.hpp"

#include "analysis/settings.hpp"
#include "base/text.hpp"

namespace stallwatch {

bool is_asynchronous(const Facts& facts) { return facts.loop && runs_on_jax(facts.measured.run); }

SavingEstimator::SavingEstimator(const Facts& facts) : length_s_(facts.stretch.length()) {
  if (facts.measured.throughput) per_s_ = facts.measured.throughput->per_s;
  const TrainingLoop* loop = facts.steady_loop();
  if (loop == nullptr || (!is_asynchronous(facts) && framework_of(facts.measured.run) != Framework::keras)) return;
  const double share = warm_share(loop->first(), Phase::input);
  input_share_ = share;
  const auto waits = [&](const StageReport& stage) {
    const bool feeds = std::ranges::any_of(loop->pipeline.channels, [&](const ChannelReport& channel) {
      return std::ranges::contains(channel.producers, stage.name);
    });
    return (feeds || stage.name == kLoader || stage.name == kTrainer) && stage.time.outside >= share / 2;
  };
  if (std::ranges::any_of(loop->pipeline.stages, waits))
    waiting_workers_ = parse_integer(loop->setting("keras_workers")).value_or(0);
  // The work that overlapped the saved time remains. While JAX compiles, its threads are busy with that.
  constexpr double kUsableCores = 0.9;
  const StageReport* trainer = loop->stage(kTrainer);
  if (!is_asynchronous(facts) || trainer == nullptr || warm_share(loop->first(), Phase::recompile) > 0.01) return;
  const double cores = kUsableCores * static_cast<double>(facts.steady.job.cores.value_or(1));
  const double busy =
      facts.device ? facts.device->shares.busy : (trainer->cores_used - trainer->time.computing) / cores;
  most_saved_ = std::clamp(1 - busy, 0.0, most_saved_);
}

Gain SavingEstimator::save(double share) const {
  // A formula leaves out side effects, which mostly take from the gain.
  constexpr double kLeastPartSaved = 0.7;
  constexpr double kBetweenRuns = 1.1;
  const double saved = std::clamp(share, 0.0, most_saved_);
  const double speedup = 1 / (1 - saved);
  Gain gain{.speedup = speedup,
            .low = 1 / (1 - (kLeastPartSaved * saved)),
            .high = kBetweenRuns * speedup,
            .saves_s = saved * length_s_};
  if (per_s_) gain.per_s = *per_s_ * speedup;
  return gain;
}

std::optional<Gain> SavingEstimator::estimate(const replay::Change& change) const {
  if (!input_share_) return std::nullopt;
  if (change.kind == replay::ChangeKind::without && change.name == name_of(Phase::input)) return save(*input_share_);
  const auto now = static_cast<double>(waiting_workers_);
  if (change.kind != replay::ChangeKind::replicas || change.name != kLoader || now == 0 || change.value < now)
    return std::nullopt;
  // A single worker is the loop itself.
  const double loading = now == 1 ? *input_share_ : now;
  return save(change.value == now ? 0 : std::min(*input_share_, 1 - (loading / change.value)));
}

}  // namespace stallwatch
