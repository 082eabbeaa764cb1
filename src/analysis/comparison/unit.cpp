#include "analysis/comparison/unit.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/facts/parts.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/guard/rule.hpp"
#include "analysis/report.hpp"
#include "analysis/units.hpp"

namespace stallwatch {
namespace {

// Counts may differ this much, by end markers and a last partial batch, and still be the same work.
constexpr double kSameAmount = 0.02;
constexpr double kMostDropped = 0.01;

bool is_same_amount(double one, double other) { return std::abs(one - other) <= kSameAmount * std::max(one, other); }

bool has_a_rate(const Report& report) {
  return report.throughput && report.throughput->per_s > 0 && report.throughput->count > 0;
}

bool undercounts(const Report& report) {
  return ratio(report.quality.dropped_events, report.quality.events + report.quality.dropped_events) > kMostDropped;
}

CountedWork work_in(const Throughput& rate, Figure Throughput::* per_s) {
  return {.per_s = *(rate.*per_s), .amount = static_cast<double>(rate.count) * *(rate.*per_s) / *rate.per_s};
}

std::optional<CommonUnit> by_rate(std::string name, const Throughput& before, const Throughput& after,
                                  Figure Throughput::* per_s) {
  if (!(before.*per_s > 0) || !(after.*per_s > 0)) return std::nullopt;
  return CommonUnit{.name = std::move(name), .before = work_in(before, per_s), .after = work_in(after, per_s)};
}

std::optional<CommonUnit> by_tokens_or_samples(const Throughput& before, const Throughput& after) {
  auto tokens = by_rate("token", before, after, &Throughput::tokens_per_s);
  auto samples = by_rate("sample", before, after, &Throughput::samples_per_s);
  // Tokens include padding unless its share is known.
  if (!tokens || before.padding_share.has_value() != after.padding_share.has_value()) return samples;
  const bool may_be_padded_differently = !before.padding_share && samples &&
                                         is_same_amount(samples->before.amount, samples->after.amount) &&
                                         !is_same_amount(tokens->before.amount, tokens->after.amount);
  return may_be_padded_differently ? samples : tokens;
}

// A loop that runs until a deadline makes fewer steps when it is slower. A larger batch makes fewer too, but its count
// mostly divides the other.
bool ran_until_a_deadline(const CommonUnit& unit) {
  const auto [fewer, more] = std::minmax(unit.before.amount, unit.after.amount);
  const double factor = std::round(more / fewer);
  const bool divides = factor > 1 && std::abs(more - (factor * fewer)) < factor;
  // The last step may run past the deadline.
  const double longest_step_s = 1 / std::min(unit.before.per_s, unit.after.per_s);
  return !divides && (is_same_amount(unit.before.steady_s(), unit.after.steady_s()) ||
                      std::abs(unit.before.steady_s() - unit.after.steady_s()) <= longest_step_s);
}

// A step or an item has no known size. If two whole jobs made different numbers of them, the size may have changed.
bool has_same_size(const CommonUnit& unit, ReportedRun before, ReportedRun after) {
  for (const char* setting : {"batch_size", "gradient_accumulation"}) {
    if (find_value(before.report.run.settings, setting) != find_value(after.report.run.settings, setting)) return false;
  }
  return completion_of(before) != Completion::whole || completion_of(after) != Completion::whole ||
         is_same_amount(unit.before.amount, unit.after.amount) || ran_until_a_deadline(unit);
}

// The finest thing that a run counted: the iterations of a progress bar, or the items of a stage before batching.
// Empty unless all that was counted went through the whole job.
std::optional<CountedWork> count_rows(ReportedRun recorded) {
  const Totals whole = sum_of(recorded.run.intervals);
  const bool may_drop = std::ranges::any_of(whole.links, [](const LinkTotals& link) { return link.missed_puts > 0; });
  if (recorded.report.training || may_drop || completion_of(recorded) != Completion::whole) return std::nullopt;
  std::optional<CountedWork> rows;
  const auto consider = [&](std::int64_t count, double steady_s) {
    const auto amount = static_cast<double>(count);
    if (count > 0 && steady_s > 0 && (!rows || amount > rows->amount))
      rows = {.per_s = amount / steady_s, .amount = amount};
  };
  for (const LoopTotals& loop : whole.loops) {
    // A brief bar, such as that of a model's loading, is not the job's work.
    if (3 * loop.total_ns >= whole.covered_ns - time_in_imports(whole))
      consider(loop.iterations, seconds(loop.total_ns));
  }
  if (!has_a_rate(recorded.report)) return rows;
  const CountedWork last = work_in(*recorded.report.throughput, &Throughput::per_s);
  for (const StageReport& stage : recorded.report.stages) {
    if (stage.carries_items) consider(stage.items.value_or(0), last.steady_s());
  }
  return rows;
}

std::optional<CommonUnit> by_rows(ReportedRun before, ReportedRun after) {
  const auto from = count_rows(before);
  const auto to = count_rows(after);
  if (!from || !to || !is_same_amount(from->amount, to->amount)) return std::nullopt;
  return CommonUnit{.name = "row", .before = *from, .after = *to};
}

}  // namespace

Completion completion_of(ReportedRun recorded) {
  const auto& [run, report] = recorded;
  const std::string& state = report.run.state;
  if (has_died(report) || was_stopped_by_a_rule(run) || state == "lost" || report.verdict.cause == Cause::hang)
    return Completion::failed;
  const bool serves = report.server && report.server->requests && !report.training;
  return state == "finished" && run.start.source == Source::run && !serves ? Completion::whole : Completion::partial;
}

std::expected<CommonUnit, Fallback> choose_unit(ReportedRun before, ReportedRun after) {
  if (undercounts(before.report) || undercounts(after.report)) return std::unexpected(Fallback::dropped_events);
  const auto rows_or = [&](const std::expected<CommonUnit, Fallback>& otherwise) {
    const auto rows = by_rows(before, after);
    return rows ? *rows : otherwise;
  };
  if (!has_a_rate(before.report) || !has_a_rate(after.report)) return rows_or(std::unexpected(Fallback::no_rate));
  const Throughput& from = *before.report.throughput;
  const Throughput& to = *after.report.throughput;
  if (auto real = by_tokens_or_samples(from, to)) return *real;
  if (from.unit != to.unit) return std::unexpected(Fallback::other_unit);
  CommonUnit own = *by_rate(from.unit, from, to, &Throughput::per_s);
  if (from.unit == "row") return own;
  if (!has_same_size(own, before, after)) return rows_or(std::unexpected(Fallback::other_size));
  return is_same_amount(own.before.amount, own.after.amount) ? own : rows_or(own);
}

}  // namespace stallwatch
