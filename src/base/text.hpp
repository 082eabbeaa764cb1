// Parses text from users, and formats values for them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stallwatch {

// Replaces invalid UTF-8 sequences.
std::string valid_utf8(std::string_view text);

// Also replaces control characters, so that a name cannot inject terminal escapes.
std::string printable(std::string_view text);

// Returns a Python string literal that is safe to print.
std::string quote_for_python(std::string_view text);

// Joins the words so that a shell would read them back unchanged.
std::string quote_for_shell(const std::vector<std::string>& words);

std::string lowercase(std::string_view text);

// Removes leading and trailing white space.
std::string_view trim(std::string_view text);

// Returns the non-empty pieces between any of the separator characters.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

// Both return nothing unless the whole of `text` is a number.
std::optional<std::int64_t> parse_integer(std::string_view text, int base = 10);
std::optional<double> parse_double(std::string_view text);

// Parses "90", "1.5s", "250ms", "10 min", "1h30m" or "01:30:00" into nanoseconds. Throws bad_input.
std::int64_t parse_duration(std::string_view text);

// Parses "2.49" or "$2.49". Throws bad_input, whose message names the option `what`.
double parse_dollars(std::string_view text, std::string_view what);

std::string format_utc(std::int64_t unix_s);
std::string format_duration(double seconds);
std::string format_milliseconds(double milliseconds);
std::string format_mebibytes(double mebibytes);
std::string format_rate(double per_second);
std::string format_count(std::int64_t count, std::string_view thing);
std::string format_percent(double share);
std::string format_dollars(double usd);

}  // namespace stallwatch
