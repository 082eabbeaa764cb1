#include "export/csv.hpp"

#include <cmath>
#include <format>

#include "analysis/facts/metrics.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "runs/open.hpp"

namespace stallwatch {
namespace {

// A leading apostrophe keeps a spreadsheet from reading a name as a formula, so a real one is doubled.
std::string cell_of(const std::string& name) {
  const std::string safe = printable(name);
  const bool is_formula = safe.find_first_of("=+-@'") == safe.find_first_not_of(' ') && !trim(safe).empty();
  std::string cell = is_formula ? "'" : "";
  for (const char letter : safe) cell.append(letter == '"' ? 2 : 1, letter);
  return cell.find_first_of(",;\"") != std::string::npos ? '"' + cell + '"' : cell;
}

}  // namespace

void export_csv(const RunLocation& location, std::ostream& out) {
  const Totals whole = sum_of(open_run(location).intervals);
  std::map<std::string, std::string> cells;  // The key is the metric's stored name.
  for (const auto& [name, metric] : name_metrics(whole.metrics)) cells[metric->name] = cell_of(name);
  out << "name,step,value,time_s,rank\n";
  for (const auto& summary : location.summaries) {
    read_points(summary, [&](const MetricPoint& point) {
      auto cell = cells.find(point.name);
      if (cell == cells.end()) cell = cells.emplace(point.name, cell_of(point.name)).first;
      out << std::format("{},{},{},{},{}\n", cell->second, point.step, std::isnan(point.value) ? NAN : point.value,
                         point.time_ns != kNoTime ? std::format("{:.3f}", seconds(point.time_ns)) : "",
                         point.rank != kNoRank ? std::to_string(point.rank) : "");
    });
  }
}

}  // namespace stallwatch
