// Values that several verbs take. Each throws bad_input.
#pragma once

#include <optional>
#include <string>

#include "runs/folder.hpp"
#include "timeline/detail.hpp"

namespace stallwatch::cli {

// Tells of a later run that wanted the same name, since that may be the one meant.
RunLocation choose_run(const std::string& wanted);

double parse_price(const std::string& text);
std::int64_t parse_steps(const std::string& text);
TimeRange parse_range(const std::optional<std::string>& from, const std::optional<std::string>& to);

}  // namespace stallwatch::cli
