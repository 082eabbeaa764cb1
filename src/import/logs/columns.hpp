// Recognizes what a log's column is for by its name, as training frameworks spell it.
#pragma once

#include <cstdint>
#include <string_view>

namespace stallwatch::logs {

// The first four are step counters, in order of preference.
enum class Column : std::uint8_t {
  global_step,
  step,
  iteration,
  batch,
  epoch,
  total_steps,
  date,
  time,  // This is a date if its values are dates, and otherwise a metric.
  elapsed,
  runtime,  // This is elapsed time that is also kept as a metric.
  mode,
  name,
  value,
  rank,
  ignored,
  metric
};

// Ignores letter case and the marks between words. Any name that it does not know is a metric.
Column find_column(std::string_view name);

// Returns whether the column counts steps or epochs.
constexpr bool is_counter(Column column) { return column <= Column::epoch; }

// Returns whether a column such as "episode" or "total_steps" is the step of a table that has no other counter.
bool is_fallback_counter(std::string_view name);

// Returns whether having this column makes a file a training log.
bool marks_a_log(std::string_view name, Column column);

}  // namespace stallwatch::logs
