#include "view/stacks.hpp"

#include <algorithm>
#include <format>
#include <map>
#include <set>

#include "analysis/units.hpp"
#include "base/text.hpp"
#include "events/phase.hpp"
#include "timeline/blame.hpp"

namespace stallwatch {

namespace {

using Group = std::vector<const StackSample*>;

std::vector<Group> group_alike(const std::vector<StackSample>& threads) {
  std::map<std::pair<std::string, Stack>, Group> alike;
  for (const StackSample& thread : threads) alike[{thread.stage, thread.stack}].push_back(&thread);
  std::vector<Group> groups;
  groups.reserve(alike.size());
  for (auto& [place, group] : alike) groups.push_back(std::move(group));
  return groups;
}

// "trainer of ranks 0, 2"
std::string name_group(const Group& group) {
  constexpr std::size_t kMostRanks = 4;
  std::set<std::int64_t> ranks;
  for (const StackSample* thread : group) ranks.insert(thread->rank);
  ranks.erase(kNoRank);
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const std::int64_t rank : ranks) numbers.push_back(std::to_string(rank));
  std::string name = group.front()->stage.empty() ? "(a pool's worker)" : printable(group.front()->stage);
  if (ranks.empty()) return name;
  if (ranks.size() > kMostRanks) return std::format("{} of {} ranks from {}", name, ranks.size(), numbers.front());
  return std::format("{} of rank{} {}", name, ranks.size() > 1 ? "s" : "", join(numbers, ", "));
}

}  // namespace

Lines summarize_stacks(const std::vector<StackSample>& threads) {
  auto groups = group_alike(threads);
  std::ranges::stable_sort(groups, {}, [](const Group& group) { return group.front()->stage != kTrainer; });
  Lines lines;
  for (const Group& group : groups) {
    const auto [own, function, inside] = blame(group.front()->stack);
    if (own == nullptr) continue;
    lines.push_back(std::format("{}: {}, {}:{}{}", name_group(group), function,
                                own->file.substr(own->file.rfind('/') + 1), own->line,
                                inside != nullptr ? " (in " + inside->function + ")" : ""));
  }
  return lines;
}

std::string render_stacks(const std::vector<StackSample>& threads, Style style) {
  Lines lines;
  for (const Group& group : group_alike(threads)) {
    const Stack& stack = group.front()->stack;
    const StackSample& latest = *std::ranges::max(group, {}, &StackSample::time_ns);
    if (!lines.empty()) lines.emplace_back();
    lines.push_back(style(Ink::bold, name_group(group)) +
                    std::format(", thread {} of process {}{}, at {}", latest.thread.tid, latest.thread.pid,
                                group.size() > 1 ? std::format(" and {} more", group.size() - 1) : "",
                                format_duration(seconds(latest.time_ns))));
    const Frame* own = blame(stack).own;
    for (const Frame& frame : stack) {
      const std::string text = printable(std::format("{}  {}:{}", frame.function, frame.file, frame.line));
      lines.push_back(&frame == own ? "▶ " + text : style(Ink::dim, "  " + text));
    }
  }
  return join_lines(lines);
}

}  // namespace stallwatch
