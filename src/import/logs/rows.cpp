#include "import/logs/rows.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <utility>

#include "analysis/metrics.hpp"
#include "base/text.hpp"
#include "import/logs/values.hpp"

namespace stallwatch::logs {
namespace {

constexpr double kLargestStep = 1e18;

constexpr std::size_t at(Column column) { return static_cast<std::size_t>(column); }

bool is_a_count(const Cell* cell) { return cell != nullptr && cell->number >= 0.0 && cell->number < kLargestStep; }

// `export` puts an apostrophe before what a spreadsheet would take for a formula.
std::string name_of_long_row(const Cell& name, const Cell* rank) {
  const std::string bare = name.text.substr(name.text.starts_with('\'') ? 1 : 0);
  return is_a_count(rank) && rank->number > 0.0 ? std::format("{} of rank {}", bare, *rank->number) : bare;
}

}  // namespace

Column find_column(std::string_view name) {
  static const auto columns = [] {
    constexpr std::array<const char*, at(Column::metric)> kNames{"globalstep trainerglobalstep currentsteps numupdates",
                                                                 "step steps timestep trainstep",
                                                                 "iter iteration batch batchidx",
                                                                 "epoch epochs",
                                                                 "totalsteps maxsteps",
                                                                 "timestamp walltime date datetime",
                                                                 "time",
                                                                 "elapsedtime elapsed runtime times",
                                                                 "trainruntime",
                                                                 "mode phase split",
                                                                 "name tag metric key",
                                                                 "value",
                                                                 "rank",
                                                                 "percentage remainingtime unnamed:0"};
    std::map<std::string_view, Column> all;
    for (std::size_t column = 0; column < kNames.size(); ++column) {
      for (const std::string_view each : split(kNames[column], " ")) all.emplace(each, static_cast<Column>(column));
    }
    return all;
  }();
  std::string bare = lowercase(name);
  std::erase_if(bare, [](char letter) { return std::string_view(" _-/.").contains(letter); });
  const auto known = columns.find(bare);
  return known != columns.end() ? known->second : bare.empty() ? Column::ignored : Column::metric;
}

bool marks_a_log(std::string_view name) {
  return find_column(name) <= Column::epoch || usual_name(name).ends_with("loss");
}

std::optional<std::int64_t> Rows::find_step(const Special& cells, bool evaluates) {
  const Cell* epoch = cells[at(Column::epoch)];
  const auto* counter = std::find_if(cells.begin(), &cells[at(Column::epoch)], std::identity{});
  const Cell* step = counter != &cells[at(Column::epoch)] ? *counter : nullptr;
  if (step != nullptr ? !is_a_count(step) : epoch != nullptr && !is_a_count(epoch)) return std::nullopt;
  if (counts_rows_) return rows_;
  // Its step may count the evaluation's own batches.
  if (evaluates && has_steps_ && (step == nullptr || *step->number < static_cast<double>(step_))) return step_;
  const auto before = std::exchange(epoch_, is_a_count(epoch) ? epoch->number : epoch_);
  if (step != nullptr) {
    const auto number = static_cast<std::int64_t>(*step->number);
    if (before && epoch_ > before && number + earlier_epochs_steps_ < step_ && step_ < std::int64_t{1} << 60)
      earlier_epochs_steps_ = step_ + (number == 0 ? 1 : 0);
    has_steps_ = true;
    log_.counts_epochs = false;
    return step_ = number + earlier_epochs_steps_;
  }
  if (has_steps_) return step_;
  if (epoch == nullptr) return log_.counts_epochs ? step_ : rows_;
  if (*epoch->number != std::floor(*epoch->number)) throw EpochsRepeat();
  log_.counts_epochs = true;
  return step_ = static_cast<std::int64_t>(*epoch->number);
}

Nanos Rows::find_time(const Special& cells) {
  for (const Column column : {Column::date, Column::time}) {
    const Cell* cell = cells[at(column)];
    if (cell == nullptr) continue;
    if (const auto time = cell->number ? unix_time_from(*cell->number) : parse_date(cell->text)) {
      log_.began_at = std::min(log_.began_at.value_or(*time), *time);
      return *time;
    }
    if (column == Column::date) ++log_.remarks[kUnclearTime];
  }
  for (const Column column : {Column::elapsed, Column::runtime}) {
    const Cell* cell = cells[at(column)];
    if (cell == nullptr || log_.began_at) continue;
    if (cell->number >= 0.0 && cell->number < 1e9) return std::llround(*cell->number * 1e9);
    return parse_elapsed(cell->text).value_or(kNoTime);
  }
  return kNoTime;
}

void Rows::add_point(const std::string& name, Point point) {
  if (log_.counts_epochs) {
    const auto known = log_.metrics.find(name);
    const bool repeats = known != log_.metrics.end() && !known->second.points.empty() &&
                         known->second.points.back().step == point.step &&
                         known->second.points.back().value != point.value;
    // A restart may repeat an epoch once.
    if (repeats && ++repeats_ > std::max(std::ssize(log_.metrics), rows_ / 4)) throw EpochsRepeat();
  }
  if (log_.add(name, point)) log_.forget_from(point.step + 1);
}

void Rows::add(std::span<const Cell> row) {
  Special cells{};
  for (const Cell& cell : row) {
    if (cell.column != Column::metric && cells[at(cell.column)] == nullptr) cells[at(cell.column)] = &cell;
  }
  const bool is_long = cells[at(Column::name)] != nullptr && cells[at(Column::value)] != nullptr;
  const bool is_of_a_log = rows_ > 0 || std::ranges::any_of(row, marks_a_log, &Cell::name);
  if (!is_of_a_log) return;
  const std::string mode = cells[at(Column::mode)] != nullptr ? lowercase(cells[at(Column::mode)]->text) : "";
  const bool evaluates = mode.starts_with("val") || mode.starts_with("eval") || mode == "test";
  const auto step = find_step(cells, evaluates);
  if (!step) {
    ++log_.remarks["rows that were left out, since their step or epoch is no count"];
    return;
  }
  ++rows_;
  const Nanos time = find_time(cells);
  if (const Cell* total = cells[at(Column::total_steps)]; is_a_count(total) && total->number > 0.0)
    log_.total_steps = static_cast<std::int64_t>(*total->number);
  for (const Cell& cell : row) {
    const Column column = cell.column;
    const bool is_a_metric = column == Column::metric || column == Column::epoch || column == Column::runtime ||
                             column == Column::value || (column == Column::time && !log_.began_at);
    if (!is_a_metric) continue;
    std::string name = column == Column::epoch ? "epoch" : cell.name;
    if (is_long && column == Column::value) name = name_of_long_row(*cells[at(Column::name)], cells[at(Column::rank)]);
    if (evaluates && column != Column::epoch) name.insert(0, mode + '/');
    if (cell.number) {
      const Point point{.step = *step, .time = time, .value = *cell.number};
      // Each metric of a long table may have steps of its own.
      is_long ? void(log_.add(name, point)) : add_point(name, point);
    } else if (log_.metrics.contains(name)) {
      ++log_.remarks["cells that were left out, since they are no numbers"];
    }
  }
}

}  // namespace stallwatch::logs
