#include "view/stacks.hpp"

#include <algorithm>
#include <format>
#include <map>

#include "analysis/units.hpp"
#include "base/text.hpp"
#include "timeline/blame.hpp"

namespace stallwatch {

std::string render_stacks(const std::vector<StackSample>& threads, Style style) {
  std::map<std::pair<std::string, Stack>, std::vector<const StackSample*>> alike;
  for (const StackSample& thread : threads) alike[{thread.stage, thread.stack}].push_back(&thread);
  Lines lines;
  for (const auto& [place, group] : alike) {
    const auto& [stage, stack] = place;
    const StackSample& latest = *std::ranges::max(group, {}, &StackSample::time_ns);
    if (!lines.empty()) lines.emplace_back();
    lines.push_back(style(Ink::bold, stage.empty() ? "(a pool's worker)" : printable(stage)) +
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
