// Rows of named cells, from a table or from JSON, as the points of a log.
#pragma once

#include <span>

#include "import/logs/log.hpp"

namespace stallwatch::logs {

// What a column is for. Of several that count steps, the one listed first is used.
enum class Column : std::uint8_t {
  global_step,
  step,
  iteration,
  epoch,
  total_steps,
  date,
  time,  // a date, or else a metric
  elapsed,
  runtime,  // elapsed time that is a metric too
  mode,
  name,
  value,
  rank,
  ignored,
  metric
};

Column find_column(std::string_view name);

// Whether a column of that name makes a table a training log.
bool marks_a_log(std::string_view name);

struct Cell {
  std::string name;
  Column column = Column::metric;
  std::string text;
  std::optional<double> number;
};

class Rows {
 public:
  Rows(Log& log, bool counts_rows) : log_(log), counts_rows_(counts_rows) {}

  // Empty cells are left out of it. Throws EpochsRepeat.
  void add(std::span<const Cell> row);

 private:
  using Special = std::array<const Cell*, static_cast<std::size_t>(Column::metric)>;

  std::optional<std::int64_t> find_step(const Special& cells, bool evaluates);
  Nanos find_time(const Special& cells);
  void add_point(const std::string& name, Point point);

  Log& log_;
  bool counts_rows_;
  bool has_steps_ = false;
  std::int64_t rows_ = 0;
  std::int64_t step_ = 0;
  std::int64_t earlier_epochs_steps_ = 0;
  std::int64_t repeats_ = 0;
  std::optional<double> epoch_;
};

}  // namespace stallwatch::logs
