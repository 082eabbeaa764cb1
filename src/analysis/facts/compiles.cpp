#include "analysis/facts/compiles.hpp"

#include <ranges>

#include "analysis/settings.hpp"
#include "analysis/units.hpp"

namespace stallwatch {

std::vector<CompileReport> measure_compiles(const Totals& totals) {
  constexpr std::size_t kMostListed = 50;
  const auto is_one_call = [](const CompileTotals& a, const CompileTotals& b) {
    return a.function == b.function && a.place == b.place;
  };
  std::vector<CompileReport> compiles;
  for (const auto rows : totals.compiles | std::views::chunk_by(is_one_call)) {
    CompileReport& report = compiles.emplace_back(rows.front().function, parse_place(rows.front().place));
    for (std::int64_t most = 0; const CompileTotals& row : rows) {
      report.count += row.count;
      report.total_s += seconds(row.total_ns);
      if (row.reason == CompileReason::first) continue;
      report.repeats += row.count;
      report.repeats_s += seconds(row.total_ns);
      if (row.count <= most) continue;
      most = row.count;
      report.reason = std::min(row.reason, CompileReason::new_function);
      report.detail = row.detail;
    }
  }
  std::ranges::stable_sort(compiles, std::greater{}, &CompileReport::total_s);
  compiles.resize(std::min(compiles.size(), kMostListed));
  return compiles;
}

}  // namespace stallwatch
