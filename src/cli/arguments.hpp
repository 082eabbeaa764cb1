// Parses the argument values that several commands take. Each function throws bad_input for an invalid value.
#pragma once

#include <optional>
#include <string>

#include "runs/folder.hpp"
#include "timeline/detail.hpp"

namespace stallwatch::cli {

// Finds a run. Prints a note if a later run asked for the same name, since the user may have meant that one.
RunLocation choose_run(const std::string& wanted);

double parse_price(const std::string& text);
std::int64_t parse_steps(const std::string& text);
TimeRange parse_range(const std::optional<std::string>& from, const std::optional<std::string>& to);

}  // namespace stallwatch::cli
