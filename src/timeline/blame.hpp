// Attributes a stack to the frame that the user can change.
#pragma once

#include <string_view>

#include "base/frame.hpp"

namespace stallwatch {

struct Blame {
  const Frame* own = nullptr;     // This is null if the stack has only Python's and stallwatch's code.
  std::string_view function;      // For a comprehension, this is the enclosing function.
  const Frame* inside = nullptr;  // This is the innermost library frame below `own`, if there is one.
};

// Picks the innermost frame in the user's files. If those only launch an installed package, it picks that package's
// innermost frame.
Blame blame(const Stack& stack);

// Returns whether the stack is importing a library, as opposed to one of the user's own modules.
bool is_importing(const Stack& stack);

// Names the serial part that a line belongs to: its function, or the line itself at module level.
std::string name_part(std::string_view file, std::int64_t line, std::string_view function);

}  // namespace stallwatch
