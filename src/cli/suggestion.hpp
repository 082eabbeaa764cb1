// Suggests a correction for a mistyped command, option or value.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stallwatch::cli {

// Returns " Did you mean 'report'?" for the choice that is closest to `typed`, or an empty string if none is close.
std::string suggest(std::string_view typed, const std::vector<std::string>& choices);

}  // namespace stallwatch::cli
