// Reads and parses small kernel files, which can disappear between any two reads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stallwatch {

std::optional<std::string> read_file(const std::string& path);

// Returns the number after `key` in a line such as "nr_periods 12" or "read_bytes: 4096".
std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key);

}  // namespace stallwatch
