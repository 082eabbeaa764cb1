// Numbers and times as logs and spreadsheets spell them.
#pragma once

#include <optional>
#include <string_view>

#include "events/event.hpp"

namespace stallwatch::logs {

inline constexpr const char* kUnclearTime = "rows whose time is unclear, as it is not written like 2026-01-31 23:59:59";

// Also NaN and infinities. The other of '.' and ',' may group thousands, as may spaces and apostrophes.
std::optional<double> parse_number(std::string_view text, char decimal_mark = '.');

// '.' or ',' if this number can only be read with that mark; '?' if its comma may be either; else 0.
char find_decimal_mark(std::string_view text);

// Unix time, from seconds or milliseconds.
std::optional<Nanos> unix_time_from(double number);

// Unix time, from a date whose year comes first or whose order is plain, and a time of day. With no zone it is local.
std::optional<Nanos> parse_date(std::string_view text);

// "0:21:13" or "4 days, 7:19:52".
std::optional<Nanos> parse_elapsed(std::string_view text);

}  // namespace stallwatch::logs
