// Rows of named cells, from a table or from JSON, as the points of a log.
#pragma once

#include <set>
#include <span>

#include "import/logs/log.hpp"

namespace stallwatch::logs {

// What a column is for.
enum class Column : std::uint8_t {
  global_step,
  step,
  iteration,
  batch,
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

  bool has_the_lead(std::span<const Cell> row);
  [[nodiscard]] std::int64_t leads_last_step() const;
  std::int64_t count_on(std::int64_t step, const Cell* epoch, bool leads);
  std::optional<std::int64_t> find_step(const Special& cells, bool evaluates, bool leads);
  Nanos find_time(const Special& cells);
  void add_point(const std::string& name, Point point, bool leads);

  Log& log_;
  bool counts_rows_;
  bool has_steps_ = false;
  // The training loss, or for want of one the first metric. Only its going back is a restart.
  std::string lead_;
  std::set<std::string> beside_lead_;
  std::int64_t rows_ = 0;
  std::int64_t step_ = 0;                         // that training has reached
  std::map<std::int64_t, std::int64_t> offsets_;  // by epoch: the steps before it, where each counts its own
  std::int64_t repeats_ = 0;
};

}  // namespace stallwatch::logs
