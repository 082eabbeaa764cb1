// What this machine lets stallwatch measure. Each line comes from trying it.
#include <unistd.h>

#include <filesystem>
#include <format>
#include <functional>

#include "base/error.hpp"
#include "base/library.hpp"
#include "base/text.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "record/arena_owner.hpp"
#include "record/companion.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "runs/folder.hpp"
#include "system/cgroup.hpp"
#include "system/files.hpp"
#include "system/machine.hpp"
#include "system/memory.hpp"
#include "system/nvml.hpp"
#include "system/proc.hpp"

namespace stallwatch::cli {
namespace {

// A check returns what it found, or throws an Error that says how to get it.

std::string check_runs_folder() {
  std::filesystem::path folder = runs_home();
  while (!std::filesystem::exists(folder)) folder = folder.parent_path();
  if (!std::filesystem::is_directory(folder) || access(folder.c_str(), W_OK) != 0) {
    throw Error(runs_home().string() + " cannot be written; point STALLWATCH_HOME at a folder that can");
  }
  return std::format("{}, {:.1f} GiB free", runs_home().string(),
                     static_cast<double>(std::filesystem::space(folder).available) / (1 << 30));
}

std::string check_events() {
  const ArenaOwner arena;
  return arena.uses_cycle_counter() ? "shared memory, stamped by the cycle counter"
                                    : "shared memory, stamped by the monotonic clock (slower)";
}

std::string check_python() {
  const ArenaOwner arena;
  arena.header().recorder_pid = getpid();
  const auto environment = job_environment(current_environment(), arena.address(getpid()), "", package_folder(), {});
  Companion python("python", [&](const Line& line) -> int {
    dup2(line.descriptor(), STDOUT_FILENO);
    become_job({"python3", "-c", "import sys; sys.exit('_stallwatch.hooks' not in sys.modules)"}, environment);
  });
  if (!python.finish(20 * kSecond))
    throw Error("they do not load in the python3 on the path; they need CPython 3.10 or later with its GIL");
  return "load in the python3 on the path";
}

std::string check_tree() {
  if (!read_file(std::format("/proc/self/task/{}/children", getpid()))) {
    throw Error("only children with hooks are followed; use a kernel with CONFIG_PROC_CHILDREN");
  }
  return "every child is followed";
}

std::string check_run_queue() {
  if (!Proc().times(getpid(), getpid()).value_or(ThreadTimes{}).run_queue_ns) {
    throw Error("no schedstat, so `cores` cannot be diagnosed; use a kernel with CONFIG_SCHED_INFO");
  }
  return "CPU time and run-queue wait of each thread";
}

std::string check_waits() {
  const Companion child("sw-doctor", [](const Line& line) { return line.wait(-1) ? 0 : 1; });
  std::uint64_t word = 0;
  if (!Proc().system_call(child.pid(), child.pid()) ||
      !read_process_memory(child.pid(), reinterpret_cast<std::uintptr_t>(&word),
                           std::as_writable_bytes(std::span(&word, 1)))) {
    throw Error(
        "threads cannot be looked at, so `gil` cannot be diagnosed; set kernel.yama.ptrace_scope to 1, or give the "
        "container SYS_PTRACE");
  }
  return "the GIL, sleeps, files and sockets are told apart";
}

std::string check_disk() {
  if (!Proc().disk_bytes(getpid())) throw Error("no /proc/PID/io; use a kernel with CONFIG_TASK_IO_ACCOUNTING");
  return "bytes read and written";
}

std::string check_memory() {
  if (!read_proportional_memory(getpid()))
    throw Error("no smaps_rollup, so shared pages count in each process; use Linux 4.14 or later");
  if (!read_memory_stall_ns(""))
    throw Error("no /proc/pressure, so only swapping shows as `memory_pressure`; boot with psi=1");
  return "RSS, PSS, and the time spent waiting for it";
}

std::string check_gpus() {
  const Nvml nvml;
  const Gpu& gpu = nvml.gpus().front();
  const std::string found = std::format("{} × {}, driver {}", nvml.gpus().size(), gpu.name, nvml.driver_version());
  const GpuLoad load = nvml.load(gpu);
  if (!load.utilization_pct)
    throw Error(found + ", which does not tell its utilization, as under MIG or WSL; --kernels measures it");
  if (!load.power_mw || !load.clock_mhz || !load.knows_throttling)
    throw Error(found + ", which does not tell its power, clock or throttling, as in a virtual GPU; a whole GPU does");
  const GpuMemory memory = nvml.memory(gpu);
  if (!memory.processes || (!memory.processes->empty() && !memory.held_by(Proc().processes())))
    throw Error(found + "; VRAM is device-wide. For each process's own, give the container --pid=host");
  return found;
}

std::string check_kernels() {
  if (has_another_profiler())
    throw Error(std::format("another profiler is in {}; unset that for --kernels", kCudaInjection));
  if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr)
    throw Error("no CUDA driver was found (libcuda.so.1), which --kernels needs");
  const Imported<bool(char*, std::size_t), false> try_cupti(dlopen((package_folder() / kLibrary).c_str(), RTLD_NOW),
                                                            "stallwatch_hook_try_cupti");
  std::array<char, 256> objection{"stallwatch's own library does not load; install stallwatch again"};
  if (!try_cupti(objection.data(), objection.size())) throw Error(objection.data());
  return "CUPTI is here for --kernels, which gives way to any other profiler";
}

std::string check_limits() {
  const auto cores = allowed_cores(0);
  const CgroupLimits limits = read_cgroup_limits(getpid());
  return std::format(
      "{} cores, {}, {}", cores ? std::to_string(CPU_COUNT(&*cores)) : "unknown",
      limits.quota_cores ? std::format("a quota of {:.3g}", *limits.quota_cores) : "no CPU quota seen",
      limits.memory_bytes ? std::format("{} MiB of memory", *limits.memory_bytes >> 20) : "no memory limit seen");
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
    lead += std::format("  {:<14}", name);
    constexpr std::size_t kIndent = 23;
    for (const std::string& line : wrap(found, kScreenWidth - kIndent, 4))
      lines.push_back(std::exchange(lead, std::string(kIndent, ' ')) + line);
  }
  print_data(join_lines(lines));
  return 0;
}

}  // namespace stallwatch::cli
