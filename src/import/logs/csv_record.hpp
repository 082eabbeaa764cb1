// Splits one line of a CSV file into its cells.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stallwatch::logs {

// Cuts one record off `text`, and trims its cells. Returns whether it had its line end. A line end also closes a quote,
// so that a stray quote costs one row at most.
bool take_record(std::string_view& text, char separator, std::vector<std::string>& cells);

}  // namespace stallwatch::logs
