// Exports every metric point as one CSV row.
#pragma once

#include <ostream>

#include "runs/folder.hpp"

namespace stallwatch {

// Metrics are named as in the report.
void export_csv(const RunLocation& location, std::ostream& out);

}  // namespace stallwatch
