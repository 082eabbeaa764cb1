// The training loop waits for its batches.
#include <cmath>

#include "analysis/prediction/saving.hpp"
#include "analysis/rules/rules.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr double kInputWorthFixing = 0.2;

struct InputSums {
  double steps = 0;
  double input_s = 0;
  double all_s = 0;

  void add(const RankTotals& row, double sign = 1) {
    steps += sign * static_cast<double>(row.warm_steps);
    input_s += sign * warm_s(row, Phase::input);
    all_s += sign * warm_s(row);
  }
  [[nodiscard]] double wait_s() const { return ratio(input_s, steps); }
};

struct Onset {
  std::int64_t step = 0;
  InputSums before;
  InputSums after;
};

// Finds the step from which the wait was several times longer, and stayed so.
std::optional<Onset> find_onset(const TrainingLoop& loop, const RankTotals& rank) {
  constexpr double kFewestSteps = 5;
  std::vector<const RankTotals*> rows;
  for (const Totals& interval : loop.run.intervals) {
    if (const RankTotals* row = find_rank(interval, rank.rank); row != nullptr && row->warm_steps > 0)
      rows.push_back(row);
  }
  Onset now;
  now.after.add(rank);
  std::optional<Onset> best;
  double best_contrast = 0;
  for (std::size_t i = 0; i + 1 < rows.size(); ++i) {
    now.before.add(*rows[i]);
    now.after.add(*rows[i], -1);
    const double rise = now.after.wait_s() - now.before.wait_s();
    const double contrast = rise * std::sqrt(now.before.steps * now.after.steps);
    if (std::min(now.before.steps, now.after.steps) < kFewestSteps || contrast <= best_contrast ||
        now.after.wait_s() < 4 * now.before.wait_s()) {
      continue;
    }
    // The change falls inside one of these two intervals; their wait tells how many of their steps were slow.
    InputSums around;
    around.add(*rows[i]);
    around.add(*rows[i + 1]);
    const double slow_steps =
        std::clamp((around.input_s - (around.steps * now.before.wait_s())) / rise, 1.0, around.steps);
    now.step = rows[i + 1]->position - std::llround(slow_steps) + 1;
    best = now;
    best_contrast = contrast;
  }
  return best;
}

// Returns the stage that makes the batches: the workers, or a thread that fetches ahead.
const StageReport* find_source(const TrainingLoop& loop) {
  if (const StageReport* loader = loop.stage(kLoader)) return loader;
  for (const ChannelReport& channel : loop.pipeline.channels) {
    if (std::ranges::contains(channel.consumers, kTrainer) && !channel.producers.empty())
      return loop.stage(channel.producers.front());
  }
  return nullptr;
}

// Returns the loader's settings that would help, from the replay, or without one by how many workers would keep up.
std::vector<Fix> loader_fixes(const Facts& facts, const TrainingLoop& loop, const RankTotals& rank,
                              std::int64_t workers, bool waits) {
  constexpr double kMargin = 1.2;
  constexpr double kMostWorkers = 32;
  if (facts.simulations() != nullptr) return replayed_fixes(facts);
  const double input_s = warm_s(rank, Phase::input);
  const double own_s = warm_s(rank) - input_s - exchange_s(rank);
  const double loading_s = workers == 0 ? input_s : static_cast<double>(workers) * (input_s + own_s);
  const double cores = std::max(ratio(facts.steady.job.cores.value_or(1), loop.ranks.size()), 1.0);
  const double most = waits ? std::min(4 * cores, kMostWorkers) : std::floor(cores);
  const double wanted = std::min(std::ceil(kMargin * ratio(loading_s, own_s)), most);
  if (wanted <= static_cast<double>(workers)) return {};
  // Workers that compute share the cores with the training loop.
  const StageReport* trainer = loop.stage(kTrainer);
  const double own_cpu_s = workers > 0 && trainer != nullptr
                               ? trainer->cores_used * warm_s(rank) / static_cast<double>(loop.ranks.size())
                               : own_s;
  const double after_s = std::max({own_s, loading_s / wanted, waits ? 0 : (loading_s + own_cpu_s) / cores});
  return {estimated_fix(facts, Setting::num_workers, std::to_string(std::llround(wanted)),
                        ratio(input_s + own_s - after_s, warm_s(rank)))};
}

Fix more_keras_workers(const Facts& facts, const TrainingLoop& loop, double share, std::int64_t workers) {
  constexpr double kMargin = 1.25;
  constexpr double kMostWorkers = 8;
  const auto now = static_cast<double>(workers);
  const double loading = workers == 1 ? share : now;
  const double wanted =
      std::clamp(std::ceil(kMargin * ratio(loading, 1 - share)), 2 * now, std::max(kMostWorkers, 2 * now));
  Fix fix = untested_fix(facts, Setting::num_workers, std::to_string(std::llround(wanted)));
  fix.prediction.gain =
      SavingEstimator(facts).estimate({.kind = replay::ChangeKind::replicas, .name = kLoader, .value = wanted});
  if (fix.prediction.gain) fix.basis = Basis::estimated;
  fix.from = std::to_string(workers);
  fix.line = parse_place(loop.setting("keras_line"));
  return fix;
}

std::optional<Finding> find_starved_gpu(const Facts& facts, const TrainingLoop& loop) {
  const DeviceView* device = timeline_to_judge(facts);
  if (device == nullptr || device->shares.idle_for(Idle::input) < 0.15) return std::nullopt;
  // Each of these is the deeper reason why input comes late.
  for (const auto rule : {find_worker_restart, find_slow_rank, find_oversubscription}) {
    if (!rule(facts).empty()) return std::nullopt;
  }
  const RankTotals* rank = find_rank(facts.whole, device->rank);
  Finding finding = explain_input_wait(facts, loop, rank != nullptr ? *rank : loop.first());
  finding.share = device->shares.idle_for(Idle::input);
  finding.lost_s = finding.share * device->length_s;
  std::any_cast<InputWait&>(finding.evidence).is_seen_on_gpu = true;
  return finding;
}

}  // namespace

Finding explain_input_wait(const Facts& facts, const TrainingLoop& loop, const RankTotals& rank) {
  const StageReport* source = find_source(loop);
  const bool is_a_trace = facts.run.start.source == Source::trace;
  Finding finding{.cause = Cause::input,
                  .target = is_a_trace          ? kLoader
                            : source != nullptr ? source->name
                                                : kTrainer,
                  .lost_s = warm_s(rank, Phase::input),
                  .share = warm_share(rank, Phase::input),
                  .fixes = replayed_fixes(facts)};
  InputWait wait{.step_ms = ms_per_step(rank, finding.lost_s)};
  if (const auto onset = find_onset(loop, rank)) {
    wait.onset = {.step = onset->step,
                  .share = ratio(onset->after.input_s, onset->after.all_s),
                  .before_ms = 1000 * onset->before.wait_s(),
                  .after_ms = 1000 * onset->after.wait_s()};
  }
  if (source != nullptr) {
    finding.line = hottest_line(facts.whole, source->name, [&](const LineTotals& row) {
      return row.stage == source->name && row.rank == rank.rank && row.part != kImports;
    });
  }
  if (loop.is_jitted() && source == nullptr) {
    finding.line = loop.line_in(rank, Phase::other);
    if (finding.line) finding.line->owner = name_of(Phase::input);
    wait.is_between_calls = true;
  }
  if (!loop.setting("rollouts").empty() && !loop.is_jitted() && source == nullptr) {
    finding.target = kTrainer;
    finding.line = loop.line_in(rank, Phase::input);
    finding.fixes.clear();
    wait.is_rollouts = true;
    finding.evidence = wait;
    return finding;
  }
  if (const std::int64_t workers = parse_integer(loop.setting("keras_workers")).value_or(0); workers > 0) {
    finding.fixes = {more_keras_workers(facts, loop, finding.share, workers)};
    wait.is_between_calls = false;
    finding.evidence = wait;
    return finding;
  }
  if (const auto workers = current_count(facts.measured.run, Setting::num_workers); workers && source != nullptr) {
    using enum InputWait::Workers;
    const TimeSplit& time = source->time;
    const bool keeps_up = *workers > 0 && time.blocked > 1 - (0.4 / static_cast<double>(loop.ranks.size()));
    const bool waits = time.outside > time.computing + time.core_wait;
    finding.evidence = InputWait{.step_ms = wait.step_ms,
                                 .onset = wait.onset,
                                 .workers = keeps_up ? keep_up
                                            : waits  ? wait_outside
                                                     : compute,
                                 .workers_busy_share = time.busy()};
    if (!keeps_up) finding.fixes = loader_fixes(facts, loop, rank, *workers, waits);
    return finding;
  }
  // A trace does not show the cores, so this is only a usual number.
  if (is_a_trace && current_count(facts.measured.run, Setting::num_workers) == 0)
    finding.fixes = {untested_fix(facts, Setting::num_workers, "4")};
  finding.evidence = wait;
  return finding;
}

Findings find_input(const Facts& facts) {
  if (!facts.loop) return {};
  const TrainingLoop& loop = *facts.loop;
  if (const auto starved = find_starved_gpu(facts, loop)) return {*starved};
  if (facts.steady_loop() == nullptr) return {};
  // What only one rank waits for makes that a slow rank.
  const RankTotals& rank = loop.typical([](const RankTotals& each) { return warm_share(each, Phase::input); });
  const auto onset = find_onset(loop, rank);
  const bool has_set_in = onset && onset->after.input_s >= 2 * kInputWorthFixing * onset->after.all_s &&
                          warm_share(rank, Phase::input) >= kInputWorthFixing / 2;
  if (warm_share(rank, Phase::input) < kInputWorthFixing && !has_set_in) return {};
  return exposed(facts, explain_input_wait(facts, loop, rank), Idle::input);
}

}  // namespace stallwatch
