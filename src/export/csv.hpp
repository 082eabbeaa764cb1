// Every metric point, one to a row.
#pragma once

#include <ostream>

#include "runs/folder.hpp"

namespace stallwatch {

// Metrics have the names that a report gives them.
void export_csv(const RunLocation& location, std::ostream& out);

}  // namespace stallwatch
