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

}  // namespace stallwatch::cli
