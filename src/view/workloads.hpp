// Generation, maps and compiles in words.
#pragma once

#include "analysis/report.hpp"
#include "view/terminal.hpp"

namespace stallwatch {

const char* unit_of(const MapReport& map);
// Returns null for a map that has no cache.
const char* name_of(MapCache cache);
// Returns a sentence on why the map was not read from the cache, or "".
std::string describe_missed_cache(const MapReport& map);
// Returns words such as "the shape of x changed from (8, 4) to (9, 4)", or "" if the reason is unknown.
std::string describe_reason(const CompileReport& compile);

// Adds labelled lines on each of the three that the job has.
void summarize_workloads(Lines& lines, const Report& report, Style style);

}  // namespace stallwatch
