#include "system/memory.hpp"

#include <sys/statvfs.h>
#include <unistd.h>

#include "base/text.hpp"
#include "system/files.hpp"

namespace stallwatch {
namespace {

std::string text_of(const std::string& path) { return read_file(path).value_or(""); }

Bytes kibibytes(const std::string& text, std::string_view key) {
  return keyed_number(text, key).transform([](std::int64_t amount) { return amount << 10; });
}

Bytes first_number(const std::string& path) {
  const std::string text = text_of(path);
  return parse_integer(std::string_view(text).substr(0, text.find('\n')));
}

}  // namespace

std::optional<ProcessMemory> read_process_memory_use(int pid, const std::string& root) {
  const std::string status = text_of(root + "/proc/" + std::to_string(pid) + "/status");
  const Bytes rss = kibibytes(status, "VmRSS");
  if (!rss) return std::nullopt;
  const std::int64_t swapped = kibibytes(status, "VmSwap").value_or(0);
  return ProcessMemory{.rss = *rss,
                       .highest_rss = kibibytes(status, "VmHWM").value_or(*rss),
                       .unreclaimable = *rss - kibibytes(status, "RssFile").value_or(0) + swapped,
                       .swapped = swapped};
}

Bytes read_anonymous_memory(int pid, const std::string& root) {
  const std::string text = text_of(root + "/proc/" + std::to_string(pid) + "/statm");
  const auto pages = split(text, " ");
  if (pages.size() < 3 || pages[1] == "0") return std::nullopt;
  return (parse_integer(pages[1]).value_or(0) - parse_integer(pages[2]).value_or(0)) * getpagesize();
}

std::optional<ProportionalMemory> read_proportional_memory(int pid, const std::string& root) {
  const std::string rollup = text_of(root + "/proc/" + std::to_string(pid) + "/smaps_rollup");
  const Bytes pss = kibibytes(rollup, "Pss");
  if (!pss) return std::nullopt;
  return ProportionalMemory{
      .pss = *pss,
      .unreclaimable = *pss - kibibytes(rollup, "Pss_File").value_or(0) + kibibytes(rollup, "SwapPss").value_or(0)};
}

Bytes read_cgroup_memory_use(const std::string& folder) {
  const Bytes current = first_number(folder + "/memory.current");
  const Bytes used = current ? current : first_number(folder + "/memory.usage_in_bytes");
  if (!used) return std::nullopt;
  const std::string stat = text_of(folder + "/memory.stat");
  const std::string with_children = current ? "" : "total_";
  return *used - keyed_number(stat, with_children + "active_file").value_or(0) -
         keyed_number(stat, with_children + "inactive_file").value_or(0);
}

Bytes read_available_memory(const std::string& root) {
  return kibibytes(text_of(root + "/proc/meminfo"), "MemAvailable");
}

std::optional<SharedMemory> read_shared_memory(const std::string& root) {
  struct statvfs space{};
  if (statvfs((root + "/dev/shm").c_str(), &space) != 0 || space.f_blocks == 0) return std::nullopt;
  return SharedMemory{.used = static_cast<std::int64_t>((space.f_blocks - space.f_bfree) * space.f_frsize),
                      .free = static_cast<std::int64_t>(space.f_bavail * space.f_frsize)};
}

std::optional<std::int64_t> read_oom_kills(const std::string& root) {
  return keyed_number(text_of(root + "/proc/vmstat"), "oom_kill");
}

std::optional<std::int64_t> read_memory_stall_ns(const std::string& cgroup_folder, const std::string& root) {
  auto pressure = cgroup_folder.empty() ? std::nullopt : read_file(cgroup_folder + "/memory.pressure");
  if (!pressure) pressure = text_of(root + "/proc/pressure/memory");
  // The first line is "some avg10=0.00 avg60=0.00 avg300=0.00 total=MICROSECONDS".
  const auto words = split(*pressure, " =\n");
  if (words.size() < 9) return std::nullopt;
  return parse_integer(words[8]).transform([](std::int64_t microseconds) { return microseconds * 1000; });
}

}  // namespace stallwatch
