#include "store/summary_blocks.hpp"

#include "store/schema.hpp"

namespace stallwatch {
namespace {

Totals interval_from(const BlockLabel& label, const Tables& tables) {
  Totals interval{.begin_ns = label.begin_ns,
                  .end_ns = label.end_ns,
                  .covered_ns = label.end_ns - label.begin_ns,
                  .job = tables.only_row<JobTotals>()};
  for_each_list([&]<class Row>(std::vector<Row> Totals::* list) { interval.*list = tables.rows<Row>(); });
  for (RankTotals& rank : interval.ranks) {
    // A later version may have written a phase that this one does not know.
    if (index_of(rank.phase) >= kPhases) rank.phase = Phase::other;
  }
  sort_rows(interval);
  return interval;
}

}  // namespace

bool add_facts(Run& run, const Block& block) {
  const BlockKind kind = block.label.kind;
  if (kind != BlockKind::start && kind != BlockKind::log && kind != BlockKind::ending) return true;
  const bool usable = with_tables(block, [&](const Tables& tables) {
    if (kind == BlockKind::start) {
      run.start = tables.only_row<RunStart>();
    } else if (kind == BlockKind::log) {
      std::ranges::move(tables.rows<Note>(), std::back_inserter(run.notes));
      run.inference.add(
          {tables.rows<ModelFacts>(), tables.rows<NodeFacts>(), tables.rows<BenchFacts>(), tables.rows<Trial>()});
    } else if (!run.ending) {
      run.ending = tables.only_row<RunEnding>();
      run.last_events = tables.rows<LastEvent>();
    }
  });
  run.damaged_blocks += usable ? 0 : 1;
  return usable;
}

std::optional<Totals> read_interval(const Block& block) {
  std::optional<Totals> interval;
  with_tables(block, [&](const Tables& tables) { interval = interval_from(block.label, tables); });
  return interval;
}

std::vector<MetricPoint> points_in(const Block& block) {
  std::vector<MetricPoint> points;
  if (block.label.kind == BlockKind::points)
    with_tables(block, [&](const Tables& tables) { points = tables.rows<MetricPoint>(); });
  return points;
}

}  // namespace stallwatch
