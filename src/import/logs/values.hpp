// Parses numbers and times as logs and spreadsheets write them. Each function returns nothing for text that it cannot
// read.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "events/event.hpp"

namespace stallwatch::logs {

inline constexpr const char* kUnclearTime = "unreadable timestamps (write them as 2026-01-31 23:59:59 or Unix time)";

// Accepts NaN and infinities. Spaces, apostrophes and the other of '.' and ',' may group thousands.
std::optional<double> parse_number(std::string_view text, char decimal_mark = '.');

// Parses a count and its total: "10/40", "[10/40]" or "10 of 40".
std::optional<std::pair<double, double>> parse_fraction(std::string_view text, char decimal_mark = '.');

// Returns '.' or ',' if the number can be read only with that decimal mark, '?' if its comma is ambiguous, and else 0.
char find_decimal_mark(std::string_view text);

// Converts Unix seconds, milliseconds, microseconds or nanoseconds, telling them apart by their size.
std::optional<Nanos> unix_time_from(double number);

// Returns the Unix time of a date with a time of day, unless its day and month are ambiguous. With no zone it is local.
std::optional<Nanos> parse_date(std::string_view text);

// Accepts what either of the two functions above does.
std::optional<Nanos> parse_timestamp(std::string_view text, char decimal_mark = '.');

// Parses "0:21:13", "4 days, 7:19:52" or "1h 2m 3s".
std::optional<Nanos> parse_elapsed(std::string_view text);

}  // namespace stallwatch::logs
