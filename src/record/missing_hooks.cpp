#include "record/missing_hooks.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <format>
#include <ranges>

#include "base/text.hpp"
#include "events/arena.hpp"
#include "record/job_environment.hpp"

namespace stallwatch {
namespace {

bool is_isolating_flag(const std::string& word) {
  return word.size() >= 2 && word[0] == '-' &&
         std::ranges::all_of(word.substr(1),
                             [](char letter) { return std::string_view("bBdEiIOPqsSuvcm").contains(letter); }) &&
         word.find_first_of("EIS") != std::string::npos;
}

std::string why_python_has_no_hooks(const Proc& proc, int pid) {
  const auto environment = proc.strings(pid, "environ");
  const auto has = [&](std::string_view name, std::string_view part) {
    return std::ranges::any_of(environment,
                               [&](const std::string& each) { return each.starts_with(name) && each.contains(part); });
  };
  const auto words = proc.strings(pid, "cmdline");
  auto flags = words | std::views::drop(1) |
               std::views::take_while([](const std::string& word) { return word.starts_with('-'); });
  if (std::ranges::any_of(flags, is_isolating_flag)) return "it runs with -I, -E or -S";
  if (!has(arena::kVariable, "")) return "it was started with its own environment";
  if (!has("PYTHONPATH=", kBootFolder)) return "its PYTHONPATH was replaced; extend that variable instead";
  return "the hooks need CPython 3.10 or later with the GIL, on glibc, run by the same user";
}

}  // namespace

std::optional<std::string> explain_missing_hooks(const Proc& proc, int pid) {
  static const auto container_clients = split("docker podman nerdctl kubectl", " ");
  const std::string program = std::filesystem::path(proc.link(pid, "exe")).filename();
  if (std::ranges::contains(container_clients, program)) {
    return std::format("what {} runs in a container; put stallwatch run inside it", program);
  }
  if (const std::string space = proc.link(pid, "ns/pid"); !space.empty() && space != proc.link(getpid(), "ns/pid")) {
    return std::format("{} is in a container, so it is only sampled; put stallwatch run inside it", program);
  }
  if (!program.starts_with("python") && !program.starts_with("pypy")) return std::nullopt;
  return std::format("{} has no hooks, so it is only sampled: {}", program, why_python_has_no_hooks(proc, pid));
}

}  // namespace stallwatch
