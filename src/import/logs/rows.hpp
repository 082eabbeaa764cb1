// Turns rows of named cells, from a table or from JSON, into the points of a log.
#pragma once

#include <array>
#include <set>
#include <span>

#include "import/logs/columns.hpp"
#include "import/logs/log.hpp"

namespace stallwatch::logs {

struct Cell {
  // Sets the text and whatever numbers it holds.
  void parse(std::string_view value, char decimal_mark = '.');

  std::string name;
  Column column = Column::metric;
  std::string text;
  std::optional<double> number;
  std::optional<double> total;  // This is the 40 of a counter that is written as "10/40".
};

// Works out each row's step and time. A training loss that goes back to an earlier step is taken as a restart.
class Rows {
 public:
  // With `counts_rows`, a row's step is its position in the file.
  Rows(Log& log, bool counts_rows) : log_(log), counts_rows_(counts_rows) {}

  // The row must have no empty cells. Throws EpochsRepeat.
  void add(std::span<const Cell> row);

 private:
  using Special = std::array<const Cell*, static_cast<std::size_t>(Column::metric)>;

  bool has_main_metric(std::span<const Cell> row);
  [[nodiscard]] std::int64_t last_main_step() const;
  std::int64_t add_earlier_epochs(std::int64_t step, const Cell* epoch, bool is_main);
  std::optional<std::int64_t> find_step(const Special& cells, bool evaluates, bool is_main);
  void find_total(const Special& cells, std::int64_t step);
  Nanos add_earlier_runs(Nanos elapsed);
  Nanos find_time(const Special& cells, bool is_main);
  void add_point(const std::string& name, Point point, bool is_main);

  Log& log_;
  bool counts_rows_;
  bool has_steps_ = false;
  // The main metric is the training loss, or the first metric until a loss appears.
  std::string main_metric_;
  std::set<std::string> logged_with_main_;
  bool last_main_row_had_counter_ = false;
  std::int64_t rows_ = 0;
  std::int64_t step_ = 0;
  // In a log whose steps restart with each epoch, this maps an epoch to the number of steps before it.
  std::map<std::int64_t, std::int64_t> offsets_;
  std::int64_t first_in_epoch_ = 0;
  std::int64_t repeats_ = 0;
  std::set<std::string> beside_main_;  // These columns are in the first rows that have the main metric.
  double lowest_rank_ = 1e18;
  Nanos last_elapsed_ = 0;
  Nanos elapsed_before_ = 0;
};

}  // namespace stallwatch::logs
