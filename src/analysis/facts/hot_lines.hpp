// The lines where a stage spends its working time.
#pragma once

#include <functional>

#include <vector>

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// The hottest first. Empty where its stack was sampled too seldom to tell.
std::optional<std::vector<HotLine>> find_hot_lines(const Totals& stretch, const std::string& stage);

// Among the samples that count.
std::optional<BlamedLine> hottest_line(const Totals& stretch, const std::string& owner,
                                       const std::function<bool(const LineTotals&)>& counts);

}  // namespace stallwatch
