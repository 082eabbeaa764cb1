#include "analysis/facts/hot_lines.hpp"

#include <algorithm>
#include <ranges>
#include <span>

#include "analysis/units.hpp"

namespace stallwatch {

namespace {

std::optional<std::vector<HotLine>> rank_lines(std::span<const LineTotals> rows, std::int64_t fewest_samples) {
  constexpr std::size_t kMostLines = 10;
  std::int64_t samples = 0;
  double all_ns = 0;
  for (const LineTotals& row : rows) {
    samples += row.samples;
    all_ns += static_cast<double>(row.weight_ns);
  }
  if (samples < fewest_samples) return std::nullopt;

  const auto same_line = [](const LineTotals& a, const LineTotals& b) {
    return std::tie(a.file, a.line, a.function) == std::tie(b.file, b.line, b.function);
  };
  std::vector<HotLine> lines;
  for (const auto& group : rows | std::views::chunk_by(same_line)) {
    const LineTotals& place = group.front();
    if (place.file.empty()) continue;
    HotLine& line = lines.emplace_back(Frame{.file = place.file, .line = place.line, .function = place.function});
    // A library spreads its time over many functions, none of which need outweigh the line's own.
    const LineTotals* inside = nullptr;
    double share_inside = 0;
    for (const LineTotals& row : group) {
      line.share += ratio(row.weight_ns, all_ns);
      if (row.inside.empty()) continue;
      share_inside += ratio(row.weight_ns, all_ns);
      if (inside == nullptr || row.weight_ns > inside->weight_ns) inside = &row;
    }
    if (inside != nullptr && 2 * share_inside >= line.share) line.inside = inside->inside;
  }
  std::ranges::stable_sort(lines, std::greater{}, &HotLine::share);
  lines.resize(std::min(lines.size(), kMostLines));
  return lines;
}

}  // namespace

std::optional<std::vector<HotLine>> find_hot_lines(const Totals& stretch, const std::string& stage) {
  return rank_lines(std::ranges::equal_range(stretch.lines, stage, {}, &LineTotals::stage), 5);
}

std::optional<BlamedLine> hottest_line(const Totals& stretch, const std::string& owner,
                                       const std::function<bool(const LineTotals&)>& counts) {
  std::vector<LineTotals> rows;
  std::ranges::copy_if(stretch.lines, std::back_inserter(rows), counts);
  std::ranges::stable_sort(rows, {}, [](const LineTotals& row) { return std::tie(row.file, row.line); });
  const auto lines = rank_lines(rows, 2);
  if (!lines || lines->empty()) return std::nullopt;
  return BlamedLine{.owner = owner, .line = lines->front()};
}

}  // namespace stallwatch
