#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.hpp"

namespace stallwatch {
namespace {

std::optional<double> seconds_in_unit(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 7> kUnits{{
      {"us µs μs usec microsecond microseconds", 1e-6},
      {"ms msec millisecond milliseconds", 1e-3},
      {"s sec secs second seconds", 1},
      {"m min mins minute minutes", 60},
      {"h hr hrs hour hours", 3600},
      {"d day days", 86400},
      {"w week weeks", 7 * 86400},
  }};
  for (const auto& [spellings, seconds] : kUnits) {
    if (std::ranges::contains(split(spellings, " "), unit)) return seconds;
  }
  return std::nullopt;
}

std::optional<double> seconds_from_units(std::string_view text) {
  double total = 0;
  for (bool first = true; !text.empty(); first = false) {
    double amount = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
    if (error != std::errc{} || amount < 0) return std::nullopt;
    text = {end, text.end()};
    if (text.empty()) return first ? std::optional(amount) : std::nullopt;
    const std::string_view unit = text.substr(0, text.find_first_of("0123456789."));
    const auto seconds = seconds_in_unit(unit);
    if (!seconds) return std::nullopt;
    total += amount * *seconds;
    text.remove_prefix(unit.size());
  }
  return total;
}

std::optional<double> seconds_from_clock(std::string_view text) {
  const auto parts = split(text, ":");
  if (parts.size() != 3) return std::nullopt;  // "1:30" is refused because it could mean minutes or hours.
  return seconds_from_units(std::format("{}h{}m{}s", parts[0], parts[1], parts[2]));
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return std::string(text);
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
}

std::string printable(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string safe;
  for (std::size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<unsigned char>(valid[i]);
    if (byte == '\n' || byte == '\t') {
      safe += ' ';
    } else if (byte == 0xc2 && static_cast<unsigned char>(valid[i + 1]) < 0xa0) {
      safe += '?';
      ++i;
    } else {
      safe += byte < 0x20 || byte == 0x7f ? '?' : valid[i];
    }
  }
  return safe;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (std::size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(separators, at);
    pieces.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return parts | std::views::join_with(separator) | std::ranges::to<std::string>();
}

std::optional<std::int64_t> parse_integer(std::string_view text, int base) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<double> parse_double(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

std::int64_t parse_duration(std::string_view text) {
  constexpr double kLongest = 10 * 365 * 86400.0;
  std::string compact = lowercase(text);
  std::erase(compact, ' ');
  const auto seconds = compact.contains(':') ? seconds_from_clock(compact) : seconds_from_units(compact);
  if (compact.empty() || !seconds || !(*seconds <= kLongest)) {
    throw bad_input(std::format("'{}' is not a duration. Write one as 30s, 10min, 1h30m, 7d, 2w or 01:30:00", text));
  }
  return std::llround(*seconds * 1e9);
}

double parse_dollars(std::string_view text, std::string_view what) {
  const auto usd = parse_double(text.substr(text.starts_with('$') ? 1 : 0));
  if (usd >= 0 && usd < 1e9) return *usd;
  throw bad_input(std::format("{} must be an amount in dollars, such as 2.49, not '{}'", what, text));
}

std::string format_utc(std::int64_t unix_s) {
  return std::format("{:%F %R}", std::chrono::sys_seconds(std::chrono::seconds(unix_s)));
}

std::string format_duration(double seconds) {
  if (seconds == 0) return "0 s";
  if (seconds < 0.0005) return std::format("{:.0f} µs", seconds * 1e6);
  if (seconds < 0.9995) return std::format("{:.0f} ms", seconds * 1e3);
  if (seconds < 120) return std::format("{:.1f} s", seconds);
  if (seconds < 7200) return std::format("{:.1f} min", seconds / 60);
  return std::format("{:.1f} h", seconds / 3600);
}

std::string format_milliseconds(double milliseconds) {
  if (milliseconds > 0 && milliseconds < 0.9995) return std::format("{:.0f} µs", milliseconds * 1000);
  return milliseconds > 0 && milliseconds < 9.95 ? std::format("{:.1f} ms", milliseconds)
                                                 : format_duration(milliseconds / 1000);
}

std::string format_mebibytes(double mebibytes) {
  const double size = std::abs(mebibytes);
  if (size >= 10 * 1024) return std::format("{:.1f} GiB", mebibytes / 1024);
  if (size > 0 && size * 1024 < 1) return std::format("{:.0f} B", mebibytes * 1024 * 1024);
  if (size > 0 && size < 1) return std::format("{:.3g} KiB", std::min(mebibytes * 1024, 999.0));
  return std::format("{:.{}f} MiB", mebibytes, size > 0 && size < 10 ? 1 : 0);
}

std::string format_rate(double per_second) {
  return std::format("{:.{}f}", per_second, per_second >= 100 ? 0 : (per_second >= 1 ? 1 : 3));
}

std::string quote_for_python(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(letter) < ' ' ? std::format("\\x{:02x}", letter) : std::string(1, letter);
  }
  return printable(quoted) + '"';
}

std::string quote_for_shell(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    const bool is_plain = !word.empty() && word.find_first_of(" \t\n\"'`$&|;<>()[]{}*?!#~\\") == std::string::npos;
    const auto inside = word | std::views::split('\'') | std::views::join_with(std::string_view("'\\''")) |
                        std::ranges::to<std::string>();
    quoted.push_back(is_plain ? word : '\'' + inside + '\'');
  }
  return join(quoted, " ");
}

std::string format_count(std::int64_t count, std::string_view thing) {
  return std::format("{} {}{}", count, thing, count == 1 ? "" : thing.ends_with("ss") ? "es" : "s");
}

std::string format_percent(double share) { return std::format("{:.0f}%", share * 100); }

std::string format_dollars(double usd) {
  return usd >= 0.1 || usd == 0 ? std::format("${:.2f}", usd) : std::format("${:.4f}", usd);
}

}  // namespace stallwatch
