// A run's memory: its figures, and the dangers that outrank speed.
#pragma once

#include <span>

#include "analysis/report.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// Fills in report.memory, and adds to the findings and the verdict.
void add_memory(Report& report, const Run& run, const Totals& whole, std::span<const Totals> steady);

// The rules. Each is about the intervals given, and those that take a MemoryReport add their figures to it.
std::optional<Finding> find_growth(std::span<const Totals> intervals, const std::optional<Throughput>& throughput,
                                   bool has_run_out, MemoryReport& memory);
std::optional<Finding> find_copied_pages(std::span<const Totals> intervals);
std::optional<Finding> find_pressure(std::span<const Totals> intervals, const MemoryReport& memory);
std::optional<Finding> find_out_of_memory(const Run& run, const RunSummary& facts, MemoryReport& memory);

// "loader (4 processes)", "trainer of rank 1 (pid 4242)".
std::string name_process(const MemoryTotals& row);

}  // namespace stallwatch
