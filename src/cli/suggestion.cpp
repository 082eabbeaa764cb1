#include "cli/suggestion.hpp"

#include <algorithm>
#include <format>

#include "base/text.hpp"

namespace stallwatch::cli {
namespace {

// Counts insertions, deletions, substitutions and swaps of neighbouring characters.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector distance(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& cell = distance[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      const std::size_t substitution = distance[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cell = std::min({distance[i - 1][j] + 1, distance[i][j - 1] + 1, substitution});
      const bool is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (is_swap) cell = std::min(cell, distance[i - 2][j - 2] + 1);
    }
  }
  return distance[a.size()][b.size()];
}

}  // namespace

std::string suggest(std::string_view typed, const std::vector<std::string>& choices) {
  constexpr std::size_t kCharactersPerTypo = 3;
  const std::string wanted = lowercase(typed);
  const std::size_t dashes = std::min(wanted.find_first_not_of('-'), wanted.size());
  const auto distance_to = [&](const std::string& choice) { return edit_distance(wanted, choice); };
  const auto closest = std::ranges::min_element(choices, {}, distance_to);
  if (closest == choices.end() || distance_to(*closest) > (wanted.size() - dashes) / kCharactersPerTypo) return "";
  return std::format(" Did you mean '{}'?", *closest);
}

}  // namespace stallwatch::cli
