#include "record/job_process.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <thread>

#include "base/child.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "events/clock.hpp"
#include "runs/secrets.hpp"
#include "system/proc.hpp"

namespace stallwatch {
namespace {

// Returns errno, and only on failure.
int execute(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  execvpe(command.front().c_str(), c_strings(command).data(), c_strings(environment).data());
  return errno;
}

Error cannot_run(const std::vector<std::string>& command, int code) {
  const std::string program = mask_secrets({command.front()}, {}).front();
  if (code == ENOENT && !program.contains('/') && program.ends_with(".py"))
    return Error(std::format("cannot run '{0}': command not found; try: python {0}", program), 127);
  if (code == ENOENT && !program.contains('/'))
    return Error(std::format("cannot run '{}': command not found", program), 127);
  return Error(system_failure(std::format("cannot run '{}'", program), code).what(), code == ENOENT ? 127 : 126);
}

}  // namespace

InheritedSignals::InheritedSignals() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &mask_);
  // If SIGCHLD were ignored, the kernel would discard the job's exit status.
  struct sigaction by_default{};
  sigaction(SIGCHLD, &by_default, &on_child_);
}

void InheritedSignals::restore() const {
  sigaction(SIGCHLD, &on_child_, nullptr);
  sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

int spawn_job(const std::vector<std::string>& command, const std::vector<std::string>& environment,
              const InheritedSignals& signals, int output) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("cannot create a pipe");
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const int pid = fork();
  if (pid < 0) throw system_failure("cannot start a process");
  if (pid == 0) {
    signals.restore();
    if (output >= 0) {
      for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output, stream);
    }
    const int code = execute(command, environment);
    _exit(write(writing.get(), &code, sizeof code) > 0 ? 127 : 126);
  }
  writing = Descriptor();
  int code = 0;
  if (read(reading.get(), &code, sizeof code) != sizeof code) return pid;
  waitpid(pid, nullptr, 0);
  throw cannot_run(command, code);
}

void become_job(const std::vector<std::string>& command, const std::vector<std::string>& environment) {
  throw cannot_run(command, execute(command, environment));
}

void end_job_tree(int job, const std::string& mark, Nanos grace) {
  const Proc proc;
  std::map<int, std::int64_t> start_ticks;  // The start time guards against a reused pid.
  const auto signal_all = [&](int signal) {
    std::erase_if(start_ticks, [&](const auto& entry) {
      const auto stat = proc.stat(entry.first);
      return !stat || stat->ended() || stat->start_ticks != entry.second;
    });
    for (const auto known = start_ticks; const auto& [pid, started] : known) {
      for (const int child : proc.descendants(pid)) {
        if (const auto stat = proc.stat(child); stat && !stat->ended()) start_ticks.emplace(child, stat->start_ticks);
      }
    }
    for (const auto& [pid, started] : start_ticks) kill(pid, signal);
    return !start_ticks.empty();
  };
  for (const int pid : proc.processes()) {
    if (pid != job && (mark.empty() || !std::ranges::contains(proc.strings(pid, "environ"), mark))) continue;
    start_ticks.emplace(pid, proc.stat(pid).value_or(ProcessStat{}).start_ticks);
  }
  signal_all(SIGTERM);
  for (const Nanos deadline = monotonic_now() + grace; signal_all(0) && monotonic_now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  signal_all(SIGKILL);
  kill(job, SIGKILL);
}

}  // namespace stallwatch
