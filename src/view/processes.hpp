// The list that `ps` prints.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

struct ListedProcess {
  std::int64_t pid = 0;
  std::string name;
  std::string user;
  std::vector<std::string> command;
  double rss_mib = 0;
  Figure vram_mib;
  std::vector<std::int64_t> gpus;
};

std::string render_text(const std::vector<ListedProcess>& processes, Style style);

}  // namespace stallwatch
