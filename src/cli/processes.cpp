#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <map>

#include "analysis/units.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/secrets.hpp"
#include "system/nvml.hpp"
#include "system/proc.hpp"
#include "view/json.hpp"
#include "view/resources.hpp"

namespace stallwatch::cli {
namespace {

std::string owner_of(int pid) {
  struct stat folder{};
  if (stat(("/proc/" + std::to_string(pid)).c_str(), &folder) != 0) return "";
  const passwd* user = getpwuid(folder.st_uid);
  return user != nullptr ? user->pw_name : std::to_string(folder.st_uid);
}

void add_vram(std::vector<ListedProcess>& processes) {
  const Nvml nvml;
  for (const Gpu& gpu : nvml.gpus()) {
    const GpuMemory memory = nvml.memory(gpu);
    bool is_placed = memory.processes && memory.processes->empty();
    for (ListedProcess& process : processes) {
      const std::vector pid{static_cast<int>(process.pid)};
      if (!memory.lists(pid)) continue;
      process.gpus.push_back(gpu.index);
      if (const auto bytes = memory.held_by(pid)) {
        process.vram_mib = process.vram_mib.value_or(0) + mib_of_bytes(*bytes);
        is_placed = true;
      }
    }
    if (!is_placed && memory.used_bytes > 0) {
      tell(
          std::format("GPU {} has {:.0f} MiB in use [device-wide]; the driver does not report it per process, as is "
                      "usual in a container",
                      gpu.index, mib_of_bytes(*memory.used_bytes)));
    }
  }
}

}  // namespace

int list_processes(bool json) {
  const Proc proc;
  std::vector<ListedProcess> processes;
  for (const int pid : proc.processes()) {
    const auto stat = proc.stat(pid);
    const auto command = proc.strings(pid, "cmdline");
    if (!stat || command.empty() || pid == getpid()) continue;  // Kernel threads have no command line.
    processes.push_back({.pid = pid,
                         .name = stat->name,
                         .user = owner_of(pid),
                         .command = mask_secrets(command, proc.strings(pid, "environ")),
                         .rss_mib = mib_of_bytes(stat->rss_bytes)});
  }
  try {
    add_vram(processes);
  } catch (const Error& error) {
    tell(std::string("VRAM is unknown: ") + error.what());
  }
  std::ranges::sort(processes, std::greater{},
                    [](const ListedProcess& each) { return std::tie(each.vram_mib, each.rss_mib); });
  print_data(json ? render_json(processes) : render_text(processes, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
