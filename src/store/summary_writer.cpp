#include "store/summary_writer.hpp"

#include <utility>

#include "store/schema.hpp"

namespace stallwatch {
namespace {

template <class... Rows>
void append_tables(BlockWriter& file, const BlockLabel& label, const std::vector<Rows>&... tables) {
  CellWriter payload;
  (put_table(payload, tables), ...);
  file.append(label, payload.bytes());
}

template <class Row>
void append_timed(BlockWriter& file, BlockKind kind, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  const auto [first, last] = std::ranges::minmax_element(rows, {}, &Row::time_ns);
  append_tables(file, {.kind = kind, .begin_ns = first->time_ns, .end_ns = last->time_ns}, rows);
}

}  // namespace

void SummaryWriter::write(const RunStart& start) {
  append_tables(file_, {.kind = BlockKind::start}, std::vector{start});
}

void SummaryWriter::write(const std::vector<Note>& notes) { append_timed(file_, BlockKind::log, notes); }

void SummaryWriter::write(const std::vector<MetricPoint>& points) { append_timed(file_, BlockKind::points, points); }

void SummaryWriter::write(const Inference& inference) {
  if (inference.models.empty() && inference.nodes.empty()) return;
  append_tables(file_, {.kind = BlockKind::log}, inference.models, inference.nodes, inference.benches,
                inference.trials);
}

void SummaryWriter::write(const RunEnding& ending, const std::vector<LastEvent>& last_events) {
  append_tables(file_, {.kind = BlockKind::ending, .begin_ns = ending.wall_ns, .end_ns = ending.wall_ns},
                std::vector{ending}, last_events);
}

void SummaryWriter::write_interval(const Totals& interval, std::size_t level) {
  const BlockLabel label{.kind = BlockKind::interval,
                         .level = static_cast<std::uint8_t>(level),
                         .begin_ns = interval.begin_ns,
                         .end_ns = interval.end_ns};
  CellWriter payload;
  put_table(payload, std::vector{interval.job});
  for_each_list([&](auto list) { put_table(payload, interval.*list); });
  file_.append(label, payload.bytes());
}

void SummaryWriter::write(const Totals& interval) {
  // Sum before writing anything, so that a roll-up still covers an interval that a full disk rejected.
  std::vector<Totals> due{interval};
  for (Level& level : levels_) {
    merge(level.sum, due.back());
    if (++level.parts < kRollUp) break;
    due.push_back(std::exchange(level, {}).sum);
  }
  for (std::size_t level = 0; level < due.size(); ++level) write_interval(due[level], level);
}

}  // namespace stallwatch
