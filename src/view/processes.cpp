#include "view/processes.hpp"

#include <algorithm>
#include <format>
#include <ranges>
#include "base/text.hpp"

namespace stallwatch {

std::string render_text(const std::vector<ListedProcess>& processes, Style style) {
  const auto row = [](std::string_view pid, std::string_view user, std::string_view ram, std::string_view vram,
                      std::string_view gpus, const std::string& command) {
    const std::string lead = std::format("{:>8}  {}  {:>9}  {:>9}  {}  ", pid, fit(user, 8), ram, vram, fit(gpus, 3));
    return lead + fit(command, std::clamp<std::size_t>(display_width(printable(command)), 1,
                                                       kScreenWidth - display_width(lead)));
  };
  Lines lines{style(Ink::dim, row("PID", "USER", "RAM", "VRAM", "GPU", "COMMAND"))};
  for (const ListedProcess& process : processes) {
    std::vector<std::string> words = process.command;
    words.front().erase(0, words.front().substr(0, words.front().find(' ')).rfind('/') + 1);
    const auto gpus = process.gpus | std::views::transform([](std::int64_t index) { return std::to_string(index); }) |
                      std::ranges::to<std::vector>();
    lines.push_back(row(std::to_string(process.pid), process.user, format_mebibytes(process.rss_mib),
                        process.vram_mib.transform(format_mebibytes).value_or("-"),
                        gpus.empty() ? "-" : join(gpus, ","), join(words, " ")));
  }
  return join_lines(lines);
}

}  // namespace stallwatch
