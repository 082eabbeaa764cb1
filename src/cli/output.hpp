// Output for the commands. Data goes to stdout, and everything else goes to stderr.
#pragma once

#include <cstdio>
#include <functional>
#include <string_view>

#include "base/exit.hpp"
#include "runs/folder.hpp"
#include "view/terminal.hpp"

namespace stallwatch::cli {

// Uses colour only on a terminal, and not when NO_COLOR is set.
Style style_for(std::FILE* stream);

// Writes to stdout, and throws Error if that fails.
void print_data(std::string_view text);

// Writes to a file that only its owner can read, or to stdout for "-". Throws Error if writing fails, or if `path` is
// one of the run's own files.
void write_export(const RunLocation& run, const std::string& path, const std::function<void(std::ostream&)>& write);

// A status line on stderr, shown only on a terminal. Each text replaces the last, and the destructor erases it.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { wipe(); }

  void show(std::string_view text);
  void wipe();

 private:
  bool is_shown_ = false;
};

}  // namespace stallwatch::cli
