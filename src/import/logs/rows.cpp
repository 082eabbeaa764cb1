#include "import/logs/rows.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <utility>

#include "analysis/facts/metrics.hpp"
#include "base/text.hpp"
#include "import/logs/values.hpp"

namespace stallwatch::logs {
namespace {

constexpr double kLargestStep = 1e18;

constexpr std::size_t at(Column column) { return static_cast<std::size_t>(column); }

bool is_a_count(const Cell* cell) { return cell != nullptr && cell->number >= 0.0 && cell->number < kLargestStep; }

// `export` puts an apostrophe before what a spreadsheet would take for a formula.
std::string name_of_long_row(const Cell& name) { return name.text.substr(name.text.starts_with('\'') ? 1 : 0); }

bool is_a_training_loss(std::string_view name) {
  const std::string lower = lowercase(name);
  return lower.contains("loss") && !lower.contains("val") && !lower.contains("test");
}

}  // namespace

Column find_column(std::string_view name) {
  static const auto columns = [] {
    // Without the marks between their words.
    const std::map<Column, std::string_view> names{
        {Column::global_step, "globalstep trainerglobalstep currentsteps numupdates timetotaltimesteps"},
        {Column::step, "step steps timestep trainstep"},
        {Column::iteration, "iter iteration"},
        {Column::batch, "batch batchidx"},
        {Column::epoch, "epoch"},
        {Column::total_steps, "totalsteps maxsteps"},
        {Column::date, "timestamp walltime date datetime"},
        {Column::time, "time"},
        {Column::elapsed, "elapsedtime elapsed timetimeelapsed _runtime time_s"},
        {Column::runtime, "trainruntime"},
        {Column::mode, "mode phase split"},
        {Column::name, "name tag metric key"},
        {Column::value, "value"},
        {Column::rank, "rank"},
        {Column::ignored, "percentage remainingtime unnamed:0"}};
    std::map<std::string_view, Column> all;
    for (const auto& [column, spellings] : names) {
      for (const std::string_view each : split(spellings, " ")) all.emplace(each, column);
    }
    return all;
  }();
  std::string bare = lowercase(name);
  if (!columns.contains(bare))
    std::erase_if(bare, [](char letter) { return std::string_view(" _-/.").contains(letter); });
  const auto known = columns.find(bare);
  return known != columns.end() ? known->second : bare.empty() ? Column::ignored : Column::metric;
}

bool marks_a_log(std::string_view name) {
  constexpr std::array kCounters{Column::global_step, Column::step, Column::iteration, Column::epoch};
  return std::ranges::contains(kCounters, find_column(name)) || usual_name(name).ends_with("loss");
}

bool Rows::has_the_lead(std::span<const Cell> row) {
  const bool is_settled = is_a_training_loss(lead_);
  for (const Cell& cell : row) {
    if (is_settled || cell.column != Column::metric || !cell.number) continue;
    if (lead_.empty() || (!is_a_training_loss(lead_) && is_a_training_loss(cell.name))) lead_ = cell.name;
  }
  return std::ranges::contains(row, lead_, &Cell::name);
}

std::int64_t Rows::leads_last_step() const {
  const auto lead = log_.metrics.find(lead_);
  return lead == log_.metrics.end() || lead->second.points.empty() ? -1 : lead->second.points.back().step;
}

std::int64_t Rows::count_on(std::int64_t step, const Cell* epoch, bool leads) {
  const std::int64_t so_far = offsets_.empty() ? 0 : offsets_.rbegin()->second;
  if (!is_a_count(epoch)) return step + so_far;
  const auto number = static_cast<std::int64_t>(*epoch->number);
  if (const auto known = offsets_.lower_bound(number); known != offsets_.end()) return step + known->second;
  if (!leads) return step + so_far;
  const std::int64_t last = leads_last_step();
  const bool begins_again = !offsets_.empty() && step + so_far <= last && last < std::int64_t{1} << 60;
  return step + (offsets_[number] = begins_again ? last + (step == 0 ? 1 : 0) : so_far);
}

std::optional<std::int64_t> Rows::find_step(const Special& cells, bool evaluates, bool leads) {
  const Cell* epoch = cells[at(Column::epoch)];
  const Cell* step = nullptr;
  for (const Column column : {Column::global_step, Column::step, Column::iteration, Column::batch})
    step = step != nullptr ? step : cells[at(column)];
  if (step != nullptr ? !is_a_count(step) : epoch != nullptr && !is_a_count(epoch)) return std::nullopt;
  if (counts_rows_) return rows_;
  if (step != nullptr) {
    const std::int64_t own = count_on(static_cast<std::int64_t>(*step->number), epoch, leads);
    has_steps_ = true;
    log_.counts_epochs = false;
    step_ = leads ? own : std::max(step_, own);
    return evaluates ? step_ : own;  // its own may count the evaluation's batches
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

void Rows::add_point(const std::string& name, Point point, bool leads) {
  const auto known = log_.metrics.find(name);
  const Point* last =
      known != log_.metrics.end() && !known->second.points.empty() ? &known->second.points.back() : nullptr;
  const bool repeats = log_.counts_epochs && last != nullptr && last->step == point.step && last->value != point.value;
  // A restart may repeat an epoch once.
  if (repeats && ++repeats_ > std::max(std::ssize(log_.metrics), rows_ / 4)) throw EpochsRepeat();
  if (leads && last == nullptr) beside_lead_.insert(name);
  // An evaluation that comes late, or counts epochs, does not undo what it shares with training, such as `time`.
  if (leads || last == nullptr || point.step >= last->step || !beside_lead_.contains(name)) log_.add(name, point);
}

void Rows::add(std::span<const Cell> row) {
  Special cells{};
  for (const Cell& cell : row) {
    if (cell.column != Column::metric && cells[at(cell.column)] == nullptr) cells[at(cell.column)] = &cell;
  }
  if (rows_ == 0 && std::ranges::none_of(row, marks_a_log, &Cell::name)) return;
  const bool is_long = cells[at(Column::name)] != nullptr && cells[at(Column::value)] != nullptr;
  const std::string mode = cells[at(Column::mode)] != nullptr ? lowercase(cells[at(Column::mode)]->text) : "";
  const bool evaluates = mode.starts_with("val") || mode.starts_with("eval") || mode == "test" || mode == "dev";
  const Cell* rank = cells[at(Column::rank)];
  const std::string of_rank = is_a_count(rank) && rank->number > 0.0 ? std::format(" of rank {}", *rank->number) : "";
  const bool leads = !evaluates && !is_long && of_rank.empty() && has_the_lead(row);
  const auto step = find_step(cells, evaluates, leads);
  if (!step) {
    ++log_.remarks["rows that were left out, since their step or epoch is no count"];
    return;
  }
  ++rows_;
  if (leads && *step < leads_last_step()) log_.forget_from(*step + 1);
  const Nanos time = find_time(cells);
  if (const Cell* total = cells[at(Column::total_steps)]; is_a_count(total) && total->number > 0.0)
    log_.total_steps = static_cast<std::int64_t>(*total->number);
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
      add_point(name, {.step = *step, .time = time, .value = *cell.number}, leads);
    } else if (log_.metrics.contains(name) || !usual_name(name).empty()) {
      ++log_.remarks[std::format("cells of {} that were left out, since they are no numbers", name)];
    }
  }
}

}  // namespace stallwatch::logs
