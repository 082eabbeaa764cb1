#include "analysis/facts/progress.hpp"

#include <algorithm>

#include "analysis/units.hpp"

namespace stallwatch {
namespace {

Figure quantile_ms(const Histogram& durations, double share) {
  return durations.quantile_ns(share).transform([](double ns) { return ns / kMillisecond; });
}

PhaseFigures in_reported_phases(const PhaseValues& times, double divisor) {
  std::array<double, kReportedPhases> sums{};
  for (std::size_t phase = 0; phase < kPhases; ++phase)
    sums[index_of(reported_as(static_cast<Phase>(phase)))] += seconds(times[phase]);
  PhaseFigures figures;
  std::ranges::transform(sums, figures.begin(), [&](double sum) { return ratio(std::max(sum, 0.0), divisor); });
  return figures;
}

// What came before the first phase is start-up, and what came after the process is other.
PhaseFigures shares_of_wall(const TrainingLoop& loop, const RankTotals& rank) {
  PhaseValues times = rank.phase_ns;
  for (Nanos& time : times) time = std::max<Nanos>(time, 0);
  const Nanos wall = loop.run.ending && !loop.run.is_excerpt ? std::max(loop.run.ending->wall_ns, loop.whole.covered_ns)
                                                             : loop.whole.covered_ns;
  const Nanos before = std::max<Nanos>(rank.began_ns.value_or(0) - loop.whole.begin_ns, 0);
  times[index_of(Phase::startup)] += before;
  const Nanos seen = std::ranges::fold_left(times, Nanos{0}, std::plus{});
  times[index_of(Phase::other)] += std::max<Nanos>(wall - seen, 0);
  return in_reported_phases(times, seconds(std::max(wall, seen)));
}

RankReport describe_rank(const TrainingLoop& loop, const RankTotals& rank) {
  RankReport report{.rank = std::max<std::int64_t>(rank.rank, 0),
                    .steps = rank.steps,
                    .phases = shares_of_wall(loop, rank),
                    .phase = name_of(rank.phase)};
  if (rank.warm_steps > 0) {
    report.step_ms = in_reported_phases(rank.warm_ns, static_cast<double>(rank.warm_steps) / 1000);
    if (rank.ranks > 1 && loop.run.start.source != Source::trace)
      report.exchange_ms = ms_per_step(rank, exchange_s(rank));
  }
  const bool has_seen_input =
      rank.phase_ns[index_of(Phase::input)] + rank.phase_ns[index_of(Phase::worker_start)] != 0 ||
      !loop.setting("workers").empty() || loop.is_jitted();
  if (!has_seen_input) report.phases[index_of(Phase::input)] = report.step_ms[index_of(Phase::input)] = std::nullopt;
  for (const Phase part : {Phase::backward, Phase::optimizer}) {
    if (loop.is_jitted()) report.phases[index_of(part)] = report.step_ms[index_of(part)] = std::nullopt;
  }
  return report;
}

std::optional<std::int64_t> total_steps(const Run& run, std::int64_t expected, std::int64_t position) {
  if (run.start.total_steps) return run.start.total_steps;
  return expected > 0 && expected >= position ? std::optional(expected) : std::nullopt;
}

Training count_steps(const Run& run, const RunSummary& facts, const RankTotals& rank) {
  Training training{.steps = rank.position - rank.skipped_steps,
                    .skipped_steps = rank.skipped_steps,
                    .total_steps = total_steps(run, rank.total_steps, rank.position),
                    .ranks = rank.ranks.value_or(1),
                    .step_p50_ms = quantile_ms(rank.step_durations, 0.5),
                    .step_p99_ms = quantile_ms(rank.step_durations, 0.99)};
  if (run.is_excerpt) training.steps = rank.position;
  if (const std::int64_t before = rank.position - rank.steps - rank.skipped_steps; before > 0 && !run.is_excerpt)
    training.resumed_from = before;
  if (training.total_steps) {
    const bool is_over = facts.state == "finished" && !run.is_excerpt;
    training.eta_s = is_over ? 0 : estimate_time_left(run.intervals, rank, *training.total_steps);
  }
  return training;
}

Training count_laps(const Run& run, const RunSummary& facts, const LoopTotals& bar) {
  Training training{.steps = bar.iterations,
                    .total_steps = total_steps(run, bar.position == bar.iterations ? bar.planned : 0, bar.iterations),
                    .step_p50_ms = quantile_ms(bar.durations, 0.5),
                    .step_p99_ms = quantile_ms(bar.durations, 0.99)};
  if (!training.total_steps) return training;
  // The later half, since the first laps compile.
  LoopTotals recent;
  for (auto interval = run.intervals.rbegin();
       interval != run.intervals.rend() && recent.iterations * 2 < bar.iterations; ++interval) {
    const auto row = std::ranges::find(interval->loops, bar.name, &LoopTotals::name);
    if (row == interval->loops.end()) continue;
    recent.iterations += row->iterations;
    recent.total_ns += row->total_ns;
  }
  const std::int64_t left = facts.state == "finished" && !run.is_excerpt ? 0 : *training.total_steps - bar.iterations;
  training.eta_s = std::max(static_cast<double>(left), 0.0) * ratio(seconds(recent.total_ns), recent.iterations);
  return training;
}

}  // namespace

Training measure_training(const TrainingLoop& loop, const RankTotals& lead) {
  Training training = count_steps(loop.run, loop.facts, lead);
  training.is_jitted = loop.is_jitted();
  training.ranks = std::max(training.ranks, std::ssize(loop.ranks));
  // Often only the first rank has a progress bar.
  if (!training.total_steps && &lead != &loop.first()) {
    const Training first = count_steps(loop.run, loop.facts, loop.first());
    training.total_steps = first.total_steps;
    training.eta_s = first.eta_s;
  }
  for (const RankTotals* rank : loop.ranks) {
    training.by_rank.push_back(describe_rank(loop, *rank));
    if (rank == &lead) training.lead = training.by_rank.size() - 1;
  }
  training.cold_steps = lead.steps + lead.skipped_steps - lead.warm_steps - lead.profiled_steps;
  if (training.cold_steps > 0) training.cold_s = seconds(lead.cold_ns);
  return training;
}

Throughput measure_step_rate(const TrainingLoop& loop, const RankTotals& lead) {
  Throughput throughput{.unit = "step", .count = lead.steps};
  if (lead.warm_steps == 0) return throughput;
  throughput.per_s = ratio(lead.warm_steps, warm_s(lead));
  const bool add_up = loop.ranks_are_alike();
  const auto rate_of = [&](std::int64_t RankTotals::* count) {
    double rate = 0;
    for (const RankTotals* rank : loop.ranks) {
      const double own = ratio(rank->*count, warm_s(*rank));
      rate = add_up ? rate + own : std::max(rate, own);
    }
    return rate > 0 ? Figure(rate) : std::nullopt;
  };
  throughput.samples_per_s = rate_of(&RankTotals::warm_samples);
  throughput.tokens_per_s = rate_of(&RankTotals::warm_tokens);
  if (lead.warm_padding && lead.warm_tokens + *lead.warm_padding > 0)
    throughput.padding_share = ratio(*lead.warm_padding, lead.warm_tokens + *lead.warm_padding);
  return throughput;
}

std::optional<Training> measure_plain_steps(const Run& run, const RunSummary& facts, const Totals& whole) {
  const auto stepped = std::ranges::find_if(whole.ranks, [](const RankTotals& rank) { return rank.steps > 0; });
  if (stepped != whole.ranks.end()) {
    Training training = count_steps(run, facts, *stepped);
    training.steps = std::max(training.steps, stepped->steps);  // several processes may have made them
    return training;
  }
  const bool is_another_frameworks =
      std::ranges::any_of(std::array{"jax", "tensorflow", "keras"},
                          [&](const char* name) { return find_value(facts.versions, name).has_value(); });
  if (whole.loops.empty() || (!is_another_frameworks && !run.start.total_steps)) return std::nullopt;
  return count_laps(run, facts, whole.loops.front());
}

std::optional<Training> measure_steps_of_loss(const Run& run, const Measurements& measured) {
  const auto loss = std::ranges::find(measured.metrics, "loss", &MetricTotals::name);
  if (loss == measured.metrics.end() || loss->last_step <= 0) return std::nullopt;
  Training training{.steps = loss->last_step, .total_steps = run.start.total_steps};
  if (!training.total_steps) return training;
  std::vector<std::pair<Nanos, std::int64_t>> readings;
  for (const Totals& interval : run.intervals) {
    const auto row = std::ranges::find(interval.metrics, measured.stored_names.at("loss"), &MetricTotals::name);
    if (row != interval.metrics.end()) readings.emplace_back(interval.end_ns, row->last_step);
  }
  const auto [then, step_then] = readings[(readings.size() - 1) / 2];
  const auto [now, step_now] = readings.back();
  if (measured.run.state == "finished") training.eta_s = 0;
  if (measured.run.state != "finished" && step_now > step_then)
    training.eta_s =
        seconds(now - then) * ratio(std::max<std::int64_t>(*training.total_steps - step_now, 0), step_now - step_then);
  return training;
}

}  // namespace stallwatch
