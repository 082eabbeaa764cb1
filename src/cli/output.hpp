// Data goes to stdout, and all else to stderr.
#pragma once

#include <cstdio>
#include <string_view>

#include "view/terminal.hpp"

namespace stallwatch::cli {

Style style_for(std::FILE* stream);

// Throws Error if it cannot be written.
void print_data(std::string_view text);

// One line, after our name.
void tell(std::string_view message);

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
