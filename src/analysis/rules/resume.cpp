// A resumed job loads the batches that it has already trained on, only to drop them.
#include "analysis/rules/rules.hpp"
#include "base/text.hpp"
#include "timeline/known_frames.hpp"

namespace stallwatch {

Findings find_resume(const Facts& facts) {
  constexpr double kWorthFixing = 0.1;
  constexpr double kLongS = 60;
  if (!facts.loop || facts.run.is_excerpt) return {};
  const TrainingLoop& loop = *facts.loop;
  const RankTotals& rank = loop.first();
  // Trainer fetches all the batches of a step before the first of them is used.
  const std::int64_t in_a_step = parse_integer(loop.setting("gradient_accumulation")).value_or(1);
  const std::int64_t skipped = parse_integer(loop.setting("skipped_batches")).value_or(0) - (in_a_step - 1);

  double lost_s = 0;
  for (const LineTotals& row : facts.whole.lines)
    lost_s += row.known_frame == known_frame::kSkippingBatches && row.rank == rank.rank ? seconds(row.weight_ns) : 0;
  const bool is_stateful = lost_s > 0;
  if (!is_stateful && skipped > 2 * in_a_step) {
    for (const Totals& interval : facts.run.intervals) {
      const RankTotals* row = find_rank(interval, rank.rank);
      if (row != nullptr && row->steps > 0) break;
      lost_s += row != nullptr ? seconds(row->phase_ns[index_of(Phase::input)]) : 0;
    }
  }
  const double wall_s = facts.measured.run.wall_s;
  const double to_the_end_s = wall_s + facts.measured.training->eta_s.value_or(0);
  if (lost_s < 1 || lost_s < std::min(kWorthFixing * to_the_end_s, kLongS)) return {};

  // The steps are no faster for it, so the gain is that of the whole run.
  Fix fix = estimated_fix(facts, Setting::data_skip, kOff, ratio(lost_s, to_the_end_s));
  fix.prediction.gain->saves_s = lost_s;
  fix.prediction.gain->per_s.reset();
  return {{.cause = Cause::resume,
           .target = kLoader,
           .lost_s = lost_s,
           .share = ratio(lost_s, wall_s),
           .count = is_stateful ? 0 : skipped,
           .fixes = is_stateful ? std::vector<Fix>{} : std::vector{fix}}};
}

}  // namespace stallwatch
