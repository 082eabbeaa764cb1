#include "system/cgroup.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "system/files.hpp"

namespace stallwatch {
namespace {

bool lists(std::string_view commas, std::string_view word) { return std::ranges::contains(split(commas, ","), word); }

// An empty `controller` selects the v2 hierarchy.
std::optional<std::string_view> group_of(std::string_view memberships, std::string_view controller) {
  for (const std::string_view line : split(memberships, "\n")) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (controller.empty() ? controllers.empty() : lists(controllers, controller)) return line.substr(second + 1);
  }
  return std::nullopt;
}

// Returns the process's folder in the controller's hierarchy, and every folder above it.
std::vector<std::string> folders_of(std::string_view controller, std::string_view memberships, std::string_view mounts,
                                    const std::string& root) {
  if (!group_of(memberships, controller)) controller = {};
  auto group = group_of(memberships, controller);
  if (!group) return {};
  for (const std::string_view line : split(mounts, "\n")) {
    const auto words = split(line, " ");
    const auto dash = std::ranges::find(words, "-");
    if (dash - words.begin() < 5 || words.end() - dash < 4) continue;
    if (controller.empty() ? dash[1] != "cgroup2" : dash[1] != "cgroup" || !lists(dash[3], controller)) continue;
    // A container mounts only its own part of the hierarchy.
    const std::string_view mounted = words[3];
    if (mounted != "/") group = group->starts_with(mounted) ? group->substr(mounted.size()) : "";
    std::vector<std::string> folders{root + std::string(words[4])};
    for (const std::string_view part : split(*group, "/")) folders.push_back(folders.back() + '/' + std::string(part));
    return folders;
  }
  return {};
}

std::optional<std::int64_t> positive_number(const std::string& path, std::size_t position = 0) {
  const std::string text = read_file(path).value_or("");
  const auto words = split(text, " \n");
  const auto number = position < words.size() ? parse_integer(words[position]) : std::nullopt;
  return number > 0 ? number : std::nullopt;
}

std::optional<double> quota_in(const std::string& folder) {
  auto quota = positive_number(folder + "/cpu.max");
  auto period = positive_number(folder + "/cpu.max", 1);
  if (!period) {
    quota = positive_number(folder + "/cpu.cfs_quota_us");
    period = positive_number(folder + "/cpu.cfs_period_us");
  }
  if (!quota || !period) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

std::optional<std::int64_t> memory_limit_in(const std::string& folder) {
  constexpr std::int64_t kUnlimited = std::int64_t{1} << 60;  // cgroup v1 writes "unlimited" as a huge number.
  auto limit = positive_number(folder + "/memory.max");
  if (!limit) limit = positive_number(folder + "/memory.limit_in_bytes");
  return limit < kUnlimited ? limit : std::nullopt;
}

}  // namespace

CgroupLimits read_cgroup_limits(int pid, const std::string& root) {
  const std::string memberships = read_file(root + "/proc/" + std::to_string(pid) + "/cgroup").value_or("");
  const std::string mounts = read_file(root + "/proc/self/mountinfo").value_or("");
  CgroupLimits limits;
  for (const std::string& folder : folders_of("cpu", memberships, mounts, root)) {
    if (const auto quota = quota_in(folder); quota && (!limits.quota_cores || quota <= limits.quota_cores)) {
      limits.quota_cores = quota;
      limits.quota_folder = folder;
    }
  }
  for (const std::string& folder : folders_of("memory", memberships, mounts, root)) {
    limits.own_memory_folder = folder;
    if (const auto limit = memory_limit_in(folder); limit && (!limits.memory_bytes || limit < limits.memory_bytes)) {
      limits.memory_bytes = limit;
      limits.memory_folder = folder;
    }
  }
  return limits;
}

std::optional<std::int64_t> read_cgroup_oom_kills(const std::string& folder) {
  if (folder.empty()) return std::nullopt;
  auto events = read_file(folder + "/memory.events");
  if (!events) events = read_file(folder + "/memory.oom_control");
  return keyed_number(events.value_or(""), "oom_kill");
}

std::optional<Throttling> read_throttling(const std::string& quota_folder) {
  const std::string text = read_file(quota_folder + "/cpu.stat").value_or("");
  const auto periods = keyed_number(text, "nr_periods");
  const auto throttled = keyed_number(text, "nr_throttled");
  if (!periods || !throttled) return std::nullopt;
  const auto v2_microseconds = keyed_number(text, "throttled_usec");
  return Throttling{
      .periods = *periods,
      .throttled_periods = *throttled,
      .throttled_ns = v2_microseconds ? *v2_microseconds * 1000 : keyed_number(text, "throttled_time").value_or(0)};
}

}  // namespace stallwatch
