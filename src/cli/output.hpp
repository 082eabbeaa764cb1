// Data goes to stdout, and all else to stderr.
#pragma once

#include <cstdio>
#include <functional>
#include <string_view>

#include "base/exit.hpp"
#include "runs/folder.hpp"
#include "view/terminal.hpp"

namespace stallwatch::cli {

Style style_for(std::FILE* stream);

// Throws Error if it cannot be written.
void print_data(std::string_view text);

// To a file that is as private as the run and is not the run itself, or for "-" to stdout. Throws Error.
void write_export(const RunLocation& run, const std::string& path, const std::function<void(std::ostream&)>& write);

// A line on a terminal's stderr that each text replaces, and that is gone at the end.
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
