#include <unistd.h>

#include <format>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"

namespace stallwatch::cli {
namespace {

std::array<std::int64_t, 2> parse_size(const std::string& text) {
  constexpr std::int64_t kLargest = 1000;
  const auto parts = split(text, "xX");
  const auto part = [&](std::size_t at) { return parts.size() == 2 ? parse_integer(trim(parts[at])).value_or(0) : 0; };
  if (std::min(part(0), part(1)) > 0 && std::max(part(0), part(1)) <= kLargest) return {part(0), part(1)};
  throw bad_input(std::format("--size takes columns and rows up to {}, such as 120x40, not '{}'", kLargest, text));
}

}  // namespace

int top(const TopOptions& options) {
  const auto [columns, rows] = options.size.transform(parse_size).value_or(std::array<std::int64_t, 2>{});
  const bool can_draw =
      isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 && environment_variable("TERM") != "dumb";
  if (!options.once && !can_draw) throw bad_input("top needs a terminal; use `ssh -t`, or print one frame with --once");
  std::vector<std::string> words{package_folder() / "stallwatch-top",
                                 std::filesystem::read_symlink("/proc/self/exe"),
                                 options.once ? "once" : "live",
                                 style_for(stdout).colour ? "colour" : "plain",
                                 std::to_string(columns),
                                 std::to_string(rows)};
  words.insert(words.end(), options.runs.begin(), options.runs.end());
  become_job(words, current_environment());
}

}  // namespace stallwatch::cli
