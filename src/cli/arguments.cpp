#include "cli/arguments.hpp"

#include <format>
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"

namespace stallwatch::cli {

RunLocation choose_run(const std::string& wanted) {
  RunLocation run = find_run(runs_home(), wanted);
  const auto later = run.name == wanted ? last_run_with_name(runs_home(), wanted) : std::nullopt;
  if (later && date_of(*later) > date_of(run))
    tell(std::format("showing the first run named {}; the latest is {}", wanted, later->name));
  return run;
}

std::int64_t parse_steps(const std::string& text) {
  std::string digits = text;
  std::erase_if(digits, [](char letter) { return letter == '_' || letter == ','; });
  const auto steps = parse_integer(digits);
  if (steps > 0 && steps <= UINT32_MAX) return *steps;
  throw bad_input(std::format("--total-steps must be a positive integer, such as 10000, not '{}'", text));
}

double parse_price(const std::string& text) { return parse_dollars(text, "--price"); }

TimeRange parse_range(const std::optional<std::string>& from, const std::optional<std::string>& to) {
  TimeRange range;
  if (from) range.from = parse_duration(*from);
  if (to) range.to = parse_duration(*to);
  if (range.from >= range.to) throw bad_input("--from must be earlier than --to");
  return range;
}

}  // namespace stallwatch::cli
