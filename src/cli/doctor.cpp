// `stallwatch doctor` reports what can be measured on this machine by trying each source.
#include <unistd.h>

#include <filesystem>
#include <format>
#include <functional>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/library.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "record/arena_owner.hpp"
#include "record/helper_process.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "runs/folder.hpp"
#include "system/cgroup.hpp"
#include "system/files.hpp"
#include "system/machine.hpp"
#include "system/memory.hpp"
#include "system/nvml.hpp"
#include "system/proc.hpp"
#include "timeline/frameworks.hpp"

namespace stallwatch::cli {
namespace {

void add_row(Lines& lines, std::string lead, std::string_view name, const std::string& text) {
  constexpr std::size_t kIndent = 23;
  lead += std::format("  {:<14}", name);
  for (const std::string& line : wrap(text, kScreenWidth - kIndent, 4))
    lines.push_back(std::exchange(lead, std::string(kIndent, ' ')) + line);
}

// Each check returns what it found, or throws an Error that names the remedy.

std::string check_runs_folder() {
  std::filesystem::path folder = runs_home();
  while (!std::filesystem::exists(folder)) folder = folder.parent_path();
  if (!std::filesystem::is_directory(folder) || access(folder.c_str(), W_OK) != 0) {
    throw Error(runs_home().string() + " is not writable. Set STALLWATCH_HOME to a writable folder");
  }
  return std::format("{}, {:.1f} GiB free", runs_home().string(),
                     static_cast<double>(std::filesystem::space(folder).available) / (1 << 30));
}

std::string check_events() {
  const ArenaOwner arena;
  return arena.uses_cycle_counter() ? "shared memory, with timestamps from the cycle counter"
                                    : "shared memory, with timestamps from the monotonic clock (slower)";
}

std::string check_python() {
  const ArenaOwner arena;
  arena.header().recorder_pid = getpid();
  const auto environment = job_environment(current_environment(), arena.address(getpid()), "", package_folder(), {});
  HelperProcess python("python", [&](const IpcSocket& ipc) -> int {
    dup2(ipc.descriptor(), STDOUT_FILENO);
    become_job({"python3", "-c", "import sys; sys.exit('_stallwatch.hooks' not in sys.modules)"}, environment);
  });
  if (!python.finish(20 * kSecond))
    throw Error("the hooks do not load in the python3 on PATH. They need CPython 3.10 or later, built with the GIL");
  return "the hooks load in the python3 on PATH";
}

// Returns a line for each framework that the python3 on PATH can import. None of them is imported.
Lines list_frameworks(Style style) {
  std::vector<std::string> command{
      "python3", "-c",
      "import importlib.util, sys; print(*(name for name in sys.argv[1:] if importlib.util.find_spec(name)))"};
  for (const KnownFramework& each : kFrameworks) command.emplace_back(each.module);
  std::string found;
  try {
    found = run_program(command).output;
  } catch (const Error&) {
    return {};  // The check of the hooks has said that there is no python3.
  }
  const auto installed = split(found, " \n");
  Lines lines;
  for (const auto& [module, seen] : kFrameworks) {
    if (!std::ranges::contains(installed, module)) continue;
    add_row(lines, seen.empty() ? style(Ink::yellow, "sampled") : style(Ink::green, "ok     "), module,
            seen.empty() ? "no hook follows it, so only its threads and lines are seen" : std::string(seen));
  }
  if (!lines.empty()) lines.insert(lines.begin(), {"", "Frameworks in the python3 on PATH, and what is seen of each:"});
  return lines;
}

std::string check_tree() {
  if (!read_file(std::format("/proc/self/task/{}/children", getpid()))) {
    throw Error("only Python child processes are recorded. Use a kernel with CONFIG_PROC_CHILDREN");
  }
  return "every child process is recorded";
}

std::string check_run_queue() {
  if (!Proc().times(getpid(), getpid()).value_or(ThreadTimes{}).run_queue_ns) {
    throw Error(
        "/proc has no schedstat, so a shortage of cores cannot be diagnosed. Use a kernel with CONFIG_SCHED_INFO");
  }
  return "CPU time and run-queue wait of each thread";
}

std::string check_waits() {
  const HelperProcess child("sw-doctor", [](const IpcSocket& ipc) { return ipc.wait(-1) ? 0 : 1; });
  std::uint64_t word = 0;
  if (!Proc().system_call(child.pid(), child.pid()) ||
      !read_process_memory(child.pid(), reinterpret_cast<std::uintptr_t>(&word),
                           std::as_writable_bytes(std::span(&word, 1)))) {
    throw Error(
        "threads cannot be inspected, so GIL contention cannot be diagnosed. Set kernel.yama.ptrace_scope to 1, or "
        "give the container SYS_PTRACE");
  }
  return "waits for the GIL, sleeps, files and sockets are identified";
}

std::string check_disk() {
  if (!Proc().disk_bytes(getpid())) throw Error("/proc/PID/io is missing. Use a kernel with CONFIG_TASK_IO_ACCOUNTING");
  return "bytes read and written";
}

std::string check_memory() {
  if (!read_proportional_memory(getpid()))
    throw Error("/proc has no smaps_rollup, so shared pages are counted once per process. Use Linux 4.14 or later");
  if (!read_memory_stall_ns(""))
    throw Error("/proc/pressure is missing, so memory pressure is seen only as swapping. Boot with psi=1");
  return "RSS, PSS and memory stalls";
}

std::string check_gpus() {
  const Nvml nvml;
  const Gpu& gpu = nvml.gpus().front();
  const std::string found = std::format("{} × {}, driver {}", nvml.gpus().size(), gpu.name, nvml.driver_version());
  const GpuLoad load = nvml.load(gpu);
  if (!load.utilization_pct)
    throw Error(found + "; utilization is not reported, as under MIG or WSL. Use --kernels to measure it");
  if (!load.power_mw || !load.clock_mhz || !load.knows_throttling)
    throw Error(found + "; power, clock or throttling is not reported, as on a virtual GPU");
  const GpuMemory memory = nvml.memory(gpu);
  if (!memory.processes || (!memory.processes->empty() && !memory.held_by(Proc().processes())))
    throw Error(found + "; VRAM is device-wide. To see it per process, give the container --pid=host");
  return found;
}

std::string check_kernels() {
  if (has_another_profiler())
    throw Error(std::format("{} loads another profiler. Unset it to use --kernels", kCudaInjection));
  if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr)
    throw Error("--kernels needs a CUDA driver, and libcuda.so.1 was not found");
  const Imported<bool(char*, std::size_t), false> try_cupti(dlopen((package_folder() / kLibrary).c_str(), RTLD_NOW),
                                                            "stallwatch_hook_try_cupti");
  std::array<char, 256> reason{"libstallwatch.so does not load. Reinstall stallwatch"};
  if (!try_cupti(reason.data(), reason.size())) throw Error(reason.data());
  return "CUPTI is available for --kernels";
}

std::string check_limits() {
  const auto cores = allowed_cores(0);
  const CgroupLimits limits = read_cgroup_limits(getpid());
  return std::format(
      "{} cores, {}, {}", cores ? std::to_string(CPU_COUNT(&*cores)) : "unknown",
      limits.quota_cores ? std::format("a quota of {:.3g}", *limits.quota_cores) : "no CPU quota found",
      limits.memory_bytes ? std::format("{} MiB of memory", *limits.memory_bytes >> 20) : "no memory limit found");
}

}  // namespace

int doctor() {
  const std::vector<std::pair<const char*, std::function<std::string()>>> checks{{"runs folder", check_runs_folder},
                                                                                 {"events", check_events},
                                                                                 {"Python hooks", check_python},
                                                                                 {"process tree", check_tree},
                                                                                 {"scheduler", check_run_queue},
                                                                                 {"waits", check_waits},
                                                                                 {"disk", check_disk},
                                                                                 {"memory", check_memory},
                                                                                 {"GPUs", check_gpus},
                                                                                 {"kernels", check_kernels},
                                                                                 {"limits", check_limits}};
  const Style style = style_for(stdout);
  Lines lines;
  for (const auto& [name, check] : checks) {
    std::string lead;
    std::string found;
    try {
      found = check();
      lead = style(Ink::green, "ok     ");
    } catch (const std::exception& error) {
      found = error.what();
      lead = style(Ink::yellow, "missing");
    }
    add_row(lines, lead, name, found);
  }
  std::ranges::move(list_frameworks(style), std::back_inserter(lines));
  print_data(join_lines(lines));
  return 0;
}

}  // namespace stallwatch::cli
