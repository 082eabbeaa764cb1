#include "analysis/guard/rule.hpp"

#include <algorithm>
#include <format>

#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr const char* kStopFlag = "--stop-if ";

}  // namespace

Rule parse_rule(const std::string& text, bool stops) {
  const std::size_t equals = text.find('=');
  std::string name = lowercase(trim(text.substr(0, equals)));
  std::ranges::replace(name, '_', '-');
  const std::string flag = stops ? kStopFlag : "--alert-if ";
  if (name == "nan" && equals == std::string::npos)
    return {.kind = Rule::Kind::nan, .stops = stops, .words = flag + name};
  if ((name != "hang" && name != "idle-gpu") || equals == std::string::npos)
    throw bad_input(std::format("{}expects hang=DURATION, nan or idle-gpu=DURATION, not '{}'", flag, text));
  const std::string duration(trim(text.substr(equals + 1)));
  const Nanos timeout = parse_duration(duration);
  if (timeout < kSecond)
    throw bad_input(std::format("{}{} must be at least one second, not '{}'", flag, name, duration));
  return {.kind = name == "hang" ? Rule::Kind::hang : Rule::Kind::idle_gpu,
          .timeout = timeout,
          .stops = stops,
          .words = std::format("{}{}={}", flag, name, duration)};
}

bool was_stopped_by_a_rule(const Run& run) { return run.ending && run.ending->stop_reason.contains(kStopFlag); }

}  // namespace stallwatch
