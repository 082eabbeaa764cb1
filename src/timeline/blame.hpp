// Which frame of a stack its user can do something about.
#pragma once

#include <string_view>

#include "base/frame.hpp"

namespace stallwatch {

struct Blame {
  const Frame* own = nullptr;     // null if the stack holds nothing but Python's and our own code
  std::string_view function;      // its own, or for a comprehension the one that it is written in
  const Frame* inside = nullptr;  // the library's innermost frame, if it went further
};

// The innermost frame of the user's files. If they only start an installed package, that package's innermost.
Blame blame(const Stack& stack);

// In the import of a library, and not in a module of the user's own.
bool is_importing(const Stack& stack);

// The serial part that a blamed line is in: its function, or outside any the line itself.
std::string name_part(std::string_view file, std::int64_t line, std::string_view function);

}  // namespace stallwatch
