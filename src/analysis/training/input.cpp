// The loop waits for its batches.
#include <algorithm>
#include <cmath>
#include <format>

#include "analysis/hot_lines.hpp"
#include "analysis/training/rules.hpp"
#include "analysis/units.hpp"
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

// The step from which the wait was several times longer, and stayed so.
std::optional<Onset> find_onset(const Loop& loop, const RankTotals& rank) {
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

// The stage that makes the batches: the workers, or a thread that fetches ahead.
const StageReport* find_source(const Loop& loop) {
  if (const StageReport* loader = loop.stage(kLoader)) return loader;
  for (const ChannelReport& channel : loop.pipeline.channels) {
    if (std::ranges::contains(channel.consumers, kTrainer) && !channel.producers.empty())
      return loop.stage(channel.producers.front());
  }
  return nullptr;
}

std::string advise(const Loop& loop, const RankTotals& rank, const Finding& finding, std::int64_t workers, bool waits) {
  constexpr double kMargin = 1.2;
  constexpr double kMostWorkers = 32;
  const double input_s = warm_s(rank, Phase::input);
  const double own_s = warm_s(rank) - input_s - exchange_s(rank);
  const double loading_s = workers == 0 ? input_s : static_cast<double>(workers) * (input_s + own_s);
  const double cores = std::max(ratio(loop.steady.job.cores.value_or(1), loop.ranks.size()), 1.0);
  const double most = waits ? std::min(4 * cores, kMostWorkers) : std::floor(cores);
  const auto wanted = static_cast<std::int64_t>(std::min(std::ceil(kMargin * ratio(loading_s, own_s)), most));
  const std::string more = std::format("{}={}", setting_names(loop).workers, wanted);
  const std::string work = finding.line ? finding.line->line.place.function : "the loading";
  if (wanted > workers && workers < 2 && loop.setting("iterable_dataset") == "true") {
    return std::format(
        "Set {} once each worker takes its own part of the IterableDataset (get_worker_info): otherwise each gives "
        "all of it.",
        more);
  }
  if (waits) {
    return wanted > workers
               ? std::format("Set {} to overlap the waits. If they are for storage, copy the data to a local disk.",
                             more)
               : "If the waits are for storage, copy the data to a local disk.";
  }
  if (wanted > workers) return std::format("Set {} (it is {}), or make {} cheaper.", more, workers, work);
  return std::format("Make {} cheaper or do it once ahead of training, or use more cores: {}={} fills these.", work,
                     setting_names(loop).workers, workers);
}

}  // namespace

Finding explain_input(const Loop& loop, const RankTotals& rank) {
  const double input_s = warm_s(rank, Phase::input);
  const StageReport* source = find_source(loop);
  Finding finding{
      .cause = "input",
      .target = source != nullptr ? source->name : kTrainer,
      .lost_s = input_s,
      .summary =
          std::format("Training waits for its input, {} of the time.", format_percent(warm_share(rank, Phase::input))),
      .evidence = std::format("Each step waited {} for data.", format_milliseconds(ms_per_step(rank, input_s))),
      .remedy = "Speed up whatever fills the queue that the loop reads, or run more of it."};
  if (const auto onset = find_onset(loop, rank)) {
    finding.summary = std::format("Training has waited for its input since about step {}, {} of the time.", onset->step,
                                  format_percent(ratio(onset->after.input_s, onset->after.all_s)));
    finding.evidence = std::format("From step {} each step waited {} for data, against {} before.", onset->step,
                                   format_milliseconds(1000 * onset->after.wait_s()),
                                   format_milliseconds(1000 * onset->before.wait_s()));
  }
  if (loop.run.start.source == Source::trace) {
    finding.target = kLoader;
    finding.remedy = loop.setting("workers") == "0"
                         ? "The loader runs inside the training loop: give it workers (num_workers)."
                         : "Give the loader more workers (num_workers), or make each sample cheaper.";
  }
  if (source == nullptr) return finding;
  finding.line = hottest_line(loop.whole, source->name, [&](const LineTotals& row) {
    return row.stage == source->name && row.rank == rank.rank && row.part != kImports;
  });
  const auto workers = parse_integer(loop.setting("workers"));
  if (!workers) return finding;

  const TimeSplit& time = source->time;
  const bool waits = time.outside > time.computing + time.core_wait;
  const bool is_idle = *workers > 0 && time.blocked > 1 - (0.4 / static_cast<double>(loop.ranks.size()));
  finding.evidence += *workers == 0 ? " The loader has no workers, so it runs inside the training loop"
                                    : std::format(" The loader's workers ({}) were busy {} of the time", *workers,
                                                  format_percent(time.busy()));
  if (!is_idle)
    finding.evidence += waits ? ", mostly waiting for storage or the like and not computing" : ", mostly computing";
  finding.evidence += '.';
  finding.remedy = is_idle ? "The workers keep up; passing batches on is what costs. Use larger batches, fewer tensors "
                             "in each, or a higher prefetch_factor."
                           : advise(loop, rank, finding, *workers, waits);
  return finding;
}

std::optional<Finding> find_input(const Loop& loop) {
  // What only one rank waits for makes that a slow rank.
  const RankTotals& rank = loop.typical([](const RankTotals& each) { return warm_share(each, Phase::input); });
  const auto onset = find_onset(loop, rank);
  const bool has_set_in = onset && onset->after.input_s >= 2 * kInputWorthFixing * onset->after.all_s &&
                          warm_share(rank, Phase::input) >= kInputWorthFixing / 2;
  if (warm_share(rank, Phase::input) < kInputWorthFixing && !has_set_in) return std::nullopt;
  return explain_input(loop, rank);
}

}  // namespace stallwatch
