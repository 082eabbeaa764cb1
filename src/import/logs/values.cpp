#include "import/logs/values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <format>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch::logs {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Returns whether the `size` bytes at `at` can be a thousands separator.
bool groups(std::string_view text, std::size_t at, std::size_t size) {
  const std::size_t after = std::min(text.find_first_not_of(kDigits, at + size), text.size()) - (at + size);
  const std::size_t first = text.substr(0, at).find_last_not_of(kDigits) + 1;
  const bool leads = first == 0 || text[first - 1] == '-';
  return after == 3 && at > first && at - first <= 3 && (!leads || text[first] != '0');
}

// Rewrites "Sat Jan 31 10:00:00 UTC 2026", as `date` and nvidia-smi print it, as "2026-01-31 10:00:00 UTC".
std::string with_year_first(std::string_view text) {
  const auto words = split(text, " ");
  std::tm month{};
  if (words.size() < 5 || strptime(std::string(words[1]).c_str(), "%b", &month) == nullptr) return std::string(text);
  return std::format("{}-{}-{} {} {}", words.back(), month.tm_mon + 1, words[2], words[3],
                     words.size() > 5 ? words[4] : "");
}

}  // namespace

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  if (const auto plain = decimal_mark == '.' ? parse_double(text) : std::nullopt) return plain;
  if (text.starts_with("tensor("))
    return parse_double(text.substr(0, text.find_first_of(",)")).substr(text.find('(') + 1));
  if (text.ends_with('%')) text = trim(text.substr(0, text.size() - 1));
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string bare(text);
  if (text.starts_with("−")) bare.replace(0, std::string_view("−").size(), "-");
  for (const std::string_view mark : {decimal_mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f"}) {
    for (std::size_t at = bare.rfind(mark); at != std::string::npos && groups(bare, at, mark.size());
         at = bare.rfind(mark))
      bare.replace(at, mark.size(), "_");
  }
  std::erase(bare, '_');
  std::ranges::replace(bare, decimal_mark, '.');
  return text.contains('_') ? std::nullopt : parse_double(bare);
}

std::optional<std::pair<double, double>> parse_fraction(std::string_view text, char decimal_mark) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  const std::string_view separator = text.contains('/') ? "/" : " of ";
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  const auto count = parse_number(trim(text.substr(0, at)), decimal_mark);
  const auto total = parse_number(trim(text.substr(at + separator.size())), decimal_mark);
  return count && total ? std::optional(std::pair{*count, *total}) : std::nullopt;
}

char find_decimal_mark(std::string_view text) {
  const std::size_t at = text.find_last_of(".,");
  if (at == std::string_view::npos || !parse_number(text, text[at])) return 0;
  const bool is_alone = text.find_first_of(".,") == at;
  if (!is_alone || !groups(text, at, 1)) return text[at];
  return text[at] == ',' ? '?' : 0;
}

std::optional<Nanos> unix_time_from(double number) {
  const double seconds = number / (number > 1e17 ? 1e9 : number > 1e14 ? 1e6 : number > 1e11 ? 1e3 : 1);
  return seconds > 1e8 && seconds < 9e9 ? std::optional(std::llround(seconds * 1e6) * kMicrosecond) : std::nullopt;
}

std::optional<Nanos> parse_date(std::string_view text) {
  std::string date = with_year_first(text);
  const std::size_t clock = date.find_first_of(" T_");
  if (clock == std::string::npos) return std::nullopt;
  const bool has_dots = date.find('.') < clock;
  std::replace_if(
      date.begin(), date.begin() + static_cast<std::ptrdiff_t>(clock),
      [](char letter) { return letter == '/' || letter == '.'; }, '-');
  date[clock] = ' ';
  std::tm time{};
  const char* rest = nullptr;
  const auto reads_as = [&](const char* format) {
    std::tm tried{.tm_isdst = -1};
    const char* end = strptime(date.c_str(), format, &tried);
    if (end == nullptr || tried.tm_year < 70 || tried.tm_year > 300) return false;
    time = tried;
    rest = end;
    return true;
  };
  if (!reads_as("%Y-%m-%d %H:%M")) {
    const bool may_begin_with_day = reads_as("%d-%m-%Y %H:%M");
    const bool may_begin_with_month = !has_dots && reads_as("%m-%d-%Y %H:%M");
    if (may_begin_with_day == may_begin_with_month && (rest == nullptr || time.tm_mday != time.tm_mon + 1))
      return std::nullopt;
  }
  std::string_view tail = rest;
  double seconds = 0;
  if (tail.starts_with(':')) {
    const std::string_view digits = tail.substr(1, tail.find_first_not_of("0123456789.,", 1) - 1);
    seconds = std::min(parse_number(digits, digits.contains(',') ? ',' : '.').value_or(0), 61.0);
    tail.remove_prefix(digits.size() + 1);
  }
  const std::string zone = lowercase(trim(tail)) == "z" ? "Z" : std::string(trim(tail));
  if (zone == "AM" || zone == "PM") time.tm_hour = (time.tm_hour % 12) + (zone == "PM" ? 12 : 0);
  std::tm offset{};
  const bool has_zone = zone == "UTC" || strptime(zone.c_str(), "%z", &offset) != nullptr;
  return ((has_zone ? timegm(&time) - offset.tm_gmtoff : std::mktime(&time)) * kSecond) + std::llround(seconds * 1e9);
}

std::optional<Nanos> parse_timestamp(std::string_view text, char decimal_mark) {
  const auto number = parse_number(text, decimal_mark);
  return number ? unix_time_from(*number) : parse_date(text);
}

std::optional<Nanos> parse_elapsed(std::string_view text) {
  const std::size_t comma = text.find(',');
  try {
    return parse_duration(text.substr(comma + 1)) +
           (comma != std::string_view::npos ? parse_duration(text.substr(0, comma)) : 0);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stallwatch::logs
