#include "import/logs/rows.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <tuple>
#include <utility>

#include "analysis/facts/metrics.hpp"
#include "base/text.hpp"
#include "import/logs/values.hpp"

namespace stallwatch::logs {
namespace {

constexpr double kLargestStep = 1e18;
constexpr std::int64_t kRowsThatShowTheColumns = 3;

constexpr std::size_t at(Column column) { return static_cast<std::size_t>(column); }

bool is_a_count(const Cell* cell) { return cell != nullptr && cell->number >= 0.0 && cell->number < kLargestStep; }

// `export` puts an apostrophe before what a spreadsheet would take for a formula.
std::string name_of_long_row(const Cell& name) { return name.text.substr(name.text.starts_with('\'') ? 1 : 0); }

bool is_a_training_loss(std::string_view name) {
  const std::string lower = lowercase(name);
  return lower.contains("loss") && !lower.contains("val") && !lower.contains("test");
}

// Returns the preferred step counter, or null.
const Cell* find_counter(std::span<const Cell* const> cells) {
  const auto counters = cells.first(at(Column::epoch));
  const auto found = std::ranges::find_if(counters, [](const Cell* cell) { return cell != nullptr; });
  return found != counters.end() ? *found : nullptr;
}

// A higher rank has written first, and its metrics give up their plain names.
void name_metrics_after_rank(Log& log, double rank) {
  if (rank >= kLargestStep) return;  // The earlier rows had no rank.
  decltype(log.metrics) renamed;
  for (auto& [name, series] : log.metrics)
    renamed[name.contains(" of rank ") ? name : std::format("{} of rank {}", name, rank)] = std::move(series);
  log.metrics = std::move(renamed);
  log.is_revised = true;
}

}  // namespace

void Cell::parse(std::string_view value, char decimal_mark) {
  text = value;
  number = parse_number(value, decimal_mark);
  if (number || !is_counter(column)) return;
  if (const auto fraction = parse_fraction(value, decimal_mark)) std::tie(number, total) = *fraction;
}

bool Rows::has_main_metric(std::span<const Cell> row) {
  const bool is_settled = is_a_training_loss(main_metric_);
  for (const Cell& cell : row) {
    if (is_settled || cell.column != Column::metric || !cell.number) continue;
    if (main_metric_.empty() || (!is_a_training_loss(main_metric_) && is_a_training_loss(cell.name)))
      main_metric_ = cell.name;
  }
  return std::ranges::contains(row, main_metric_, &Cell::name);
}

std::int64_t Rows::last_main_step() const {
  const auto metric = log_.metrics.find(main_metric_);
  return metric == log_.metrics.end() || metric->second.points.empty() ? -1 : metric->second.points.back().step;
}

std::int64_t Rows::add_earlier_epochs(std::int64_t step, const Cell* epoch, bool is_main) {
  const std::int64_t so_far = offsets_.empty() ? 0 : offsets_.rbegin()->second;
  if (!is_a_count(epoch)) return step + so_far;
  const auto number = static_cast<std::int64_t>(*epoch->number);
  if (const auto known = offsets_.lower_bound(number); known != offsets_.end()) return step + known->second;
  if (!is_main) return step + so_far;
  const std::int64_t last = last_main_step();
  // An equal step is the same step logged again, unless the last epoch had only that one.
  const bool goes_back = step + so_far < last || (step + so_far == last && last == first_in_epoch_);
  const bool begins_again = !offsets_.empty() && goes_back && last < std::int64_t{1} << 60;
  offsets_[number] = begins_again ? last + (step == 0 ? 1 : 0) : so_far;
  return first_in_epoch_ = step + offsets_[number];
}

std::optional<std::int64_t> Rows::find_step(const Special& cells, bool evaluates, bool is_main) {
  const Cell* epoch = cells[at(Column::epoch)];
  const Cell* step = find_counter(cells);
  if (step != nullptr ? !is_a_count(step) : epoch != nullptr && !is_a_count(epoch)) return std::nullopt;
  if (counts_rows_) return rows_;
  if (step != nullptr) {
    const std::int64_t own = add_earlier_epochs(static_cast<std::int64_t>(*step->number), epoch, is_main);
    has_steps_ = true;
    log_.counts_epochs = false;
    step_ = is_main ? own : std::max(step_, own);
    // An evaluation's own counter may count its batches.
    return evaluates ? step_ : own;
  }
  if (has_steps_) return step_;
  if (epoch == nullptr) return log_.counts_epochs ? step_ : rows_;
  if (*epoch->number != std::floor(*epoch->number)) throw EpochsRepeat();
  log_.counts_epochs = true;
  return step_ = static_cast<std::int64_t>(*epoch->number);
}

void Rows::find_total(const Special& cells, std::int64_t step) {
  const Cell* counter = log_.counts_epochs ? cells[at(Column::epoch)] : find_counter(cells);
  std::optional<double> total;
  if (const Cell* given = cells[at(Column::total_steps)]) {
    total = given->number;
  } else if (counter != nullptr && counter->total) {
    // A counter that restarts with each epoch gives only the epoch's length.
    log_.total_steps.reset();
    if (counter->number == static_cast<double>(step)) total = counter->total;
  }
  if (total >= 1.0 && total < kLargestStep) log_.total_steps = static_cast<std::int64_t>(*total);
}

// A resumed job's clock starts again from zero.
Nanos Rows::add_earlier_runs(Nanos elapsed) {
  if (2 * elapsed < last_elapsed_ && elapsed_before_ < Nanos{1} << 60) {
    elapsed_before_ += last_elapsed_;
    ++log_.remarks["restarts of the elapsed time, which were added up"];
  }
  last_elapsed_ = elapsed;
  return elapsed_before_ + elapsed;
}

Nanos Rows::find_time(const Special& cells, bool is_main) {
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
    const auto elapsed = cell->number >= 0.0 && cell->number < 1e9
                             ? std::optional<Nanos>(std::llround(*cell->number * 1e9))
                             : parse_elapsed(cell->text);
    if (elapsed) return is_main ? add_earlier_runs(*elapsed) : *elapsed + elapsed_before_;
    ++log_.remarks["unreadable elapsed times (write them as seconds, 1:02:03 or 1h 2m 3s)"];
  }
  return kNoTime;
}

void Rows::add_point(const std::string& name, Point point, bool is_main) {
  const auto known = log_.metrics.find(name);
  const Point* last =
      known != log_.metrics.end() && !known->second.points.empty() ? &known->second.points.back() : nullptr;
  const bool repeats = log_.counts_epochs && last != nullptr && last->step == point.step && last->value != point.value;
  // A restart may repeat an epoch once.
  if (repeats && ++repeats_ > std::max(std::ssize(log_.metrics), rows_ / 4)) throw EpochsRepeat();
  if (is_main && last == nullptr) logged_with_main_.insert(name);
  // An evaluation row with an earlier step must not cut a metric that training rows also log, such as `time`.
  if (is_main || last == nullptr || point.step >= last->step || !logged_with_main_.contains(name))
    log_.add(name, point);
}

void Rows::add(std::span<const Cell> row) {
  Special cells{};
  for (const Cell& cell : row) {
    if (cell.column != Column::metric && cells[at(cell.column)] == nullptr) cells[at(cell.column)] = &cell;
  }
  if (rows_ == 0 && std::ranges::none_of(row, [](const Cell& cell) { return marks_a_log(cell.name, cell.column); }))
    return;
  const bool is_long = cells[at(Column::name)] != nullptr && cells[at(Column::value)] != nullptr;
  const std::string mode = cells[at(Column::mode)] != nullptr ? lowercase(cells[at(Column::mode)]->text) : "";
  const bool evaluates = mode.starts_with("val") || mode.starts_with("eval") || mode == "test" || mode == "dev";
  const Cell* rank = cells[at(Column::rank)];
  // The lowest rank seen has the plain names, also where the column is a LoRA's rank and never changes.
  if (is_a_count(rank) && rank->number < lowest_rank_) {
    if (rows_ > 0) name_metrics_after_rank(log_, lowest_rank_);
    lowest_rank_ = *rank->number;
  }
  const std::string of_rank =
      is_a_count(rank) && rank->number > lowest_rank_ ? std::format(" of rank {}", *rank->number) : "";
  const bool is_main = !evaluates && !is_long && of_rank.empty() && has_main_metric(row);
  const bool has_counter = find_counter(cells) != nullptr || cells[at(Column::epoch)] != nullptr;
  // A closing summary has no step of its own, and would replace the last real value.
  if (is_main && !has_counter && last_main_row_had_counter_ && last_main_step() == step_ && !counts_rows_) {
    ++log_.remarks["rows skipped for having no step"];
    return;
  }
  if (is_main) last_main_row_had_counter_ = has_counter;
  const auto step = find_step(cells, evaluates, is_main);
  if (!step) {
    ++log_.remarks["rows skipped for an invalid step or epoch"];
    return;
  }
  ++rows_;
  // pandas and orjson write a NaN as an empty cell or as null.
  const bool logs_the_rest = std::ranges::any_of(
      row, [&](const Cell& cell) { return cell.column == Column::metric && beside_main_.contains(cell.name); });
  const bool has_other_metrics = std::ranges::any_of(
      row, [&](const Cell& cell) { return cell.column == Column::metric && !beside_main_.contains(cell.name); });
  if (is_main && rows_ <= kRowsThatShowTheColumns) {
    for (const Cell& cell : row) beside_main_.insert(cell.name);
  }
  if (!is_main && !evaluates && of_rank.empty() && logs_the_rest && !has_other_metrics && *step > last_main_step() &&
      is_a_training_loss(main_metric_))
    ++log_.remarks[std::format("rows with an empty {}, which may stand for NaN", main_metric_)];
  if (is_main && *step < last_main_step()) log_.forget_from(*step + 1);
  const Nanos time = find_time(cells, is_main);
  if (!evaluates || cells[at(Column::total_steps)] != nullptr) find_total(cells, *step);
  for (const Cell& cell : row) {
    const Column column = cell.column;
    const bool is_a_metric = column == Column::metric || column == Column::epoch || column == Column::runtime ||
                             column == Column::value || (column == Column::time && !log_.began_at);
    if (!is_a_metric) continue;
    std::string name = column == Column::epoch ? "epoch" : cell.name;
    if (is_long && column == Column::value) name = name_of_long_row(*cells[at(Column::name)]);
    if (evaluates && column != Column::epoch) name.insert(0, (mode == "dev" ? "val" : mode) + '/');
    name += of_rank;
    if (cell.number) {
      add_point(name, {.step = *step, .time = time, .value = *cell.number}, is_main);
    } else if (log_.metrics.contains(name) || !usual_name(name).empty()) {
      ++log_.remarks[std::format("non-numeric values of {} skipped", name)];
    }
  }
}

}  // namespace stallwatch::logs
