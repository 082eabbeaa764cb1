#include "record/signal_relay.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/text.hpp"
#include "system/files.hpp"
#include "system/proc.hpp"

namespace stallwatch {
namespace {

struct SentinelRequest {
  int signal = 0;       // Asks whether the sentinel received this signal too.
  int stopped_job = 0;  // Asks the sentinel to wake the launcher when this job runs again.
};

// Takes the job's command line, so that `pkill -f` reaches the sentinel exactly when it reaches the job.
void set_process_title(const std::vector<std::string>& command) {
  const std::size_t room = read_file("/proc/self/cmdline").value_or("").size();
  const std::string title = "(sentinel) " + join(command, " ");
  if (room == 0) return;
  std::memset(program_invocation_name, 0, room);
  title.copy(program_invocation_name, room - 1);
}

bool has_received(int signal) {
  // Slurm and systemd signal a job's processes one after another.
  constexpr timespec kGrace{.tv_sec = 0, .tv_nsec = 20 * kMillisecond};
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, signal);
  return sigtimedwait(&wanted, nullptr, &kGrace) == signal;
}

int run_sentinel(const IpcSocket& ipc) {
  const int launcher = getppid();
  close_descriptors_except({ipc.descriptor()});
  SentinelRequest request;
  while (true) {
    if (!ipc.wait(request.stopped_job != 0 ? 100 * kMillisecond : -1)) {
      if (request.stopped_job != 0 && Proc().stat(request.stopped_job).value_or(ProcessStat{}).state != 'T')
        kill(launcher, SIGCONT);
      continue;
    }
    const auto next = ipc.receive<SentinelRequest>();
    if (!next) return 0;
    request = *next;
    if (request.signal != 0) ipc.send(has_received(request.signal) ? request.signal : -request.signal);
  }
}

// A stop signal discards a pending SIGCONT, the sentinel's included, and vice versa. Forwarding the earlier signal
// would then undo the later one.
bool is_overtaken(int signal) {
  constexpr std::array kStops{SIGTSTP, SIGTTIN, SIGTTOU};
  sigset_t pending;
  sigpending(&pending);
  const auto is_pending = [&](int each) { return sigismember(&pending, each) == 1; };
  return signal == SIGCONT ? std::ranges::any_of(kStops, is_pending)
                           : std::ranges::contains(kStops, signal) && is_pending(SIGCONT);
}

}  // namespace

SignalRelay::SignalRelay(const std::vector<std::string>& command)
    : sentinel_("sw-sentinel", [&](const IpcSocket& ipc) {
        set_process_title(command);
        return run_sentinel(ipc);
      }) {}

void SignalRelay::forward(const siginfo_t& signal, int job) const {
  const bool from_a_process = signal.si_code <= 0;
  if (from_a_process && (signal.si_pid == getpid() || signal.si_pid == sentinel_.pid())) return;
  const IpcSocket& ipc = sentinel_.ipc();
  while (ipc.receive<int>()) {
  }
  ipc.send(SentinelRequest{.signal = signal.si_signo});
  const bool sentinel_had_it = ipc.wait(kSecond) && ipc.receive<int>() == signal.si_signo;
  // A terminal signals the whole group, except that SIGHUP goes only to the session leader.
  constexpr std::array kFromTerminal{SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH};
  const bool group_had_it =
      sentinel_had_it || (!from_a_process && std::ranges::contains(kFromTerminal, signal.si_signo));
  const bool job_sent_it = from_a_process && signal.si_pid == job;
  if (is_overtaken(signal.si_signo)) return;
  if (!job_sent_it && (!group_had_it || getpgid(job) != getpgrp())) kill(job, signal.si_signo);
}

void SignalRelay::stop_like(int job, int signal) const {
  sentinel_.ipc().send(SentinelRequest{.stopped_job = job});
  raise_with_default_action(signal);
  sentinel_.ipc().send(SentinelRequest{});
}

void raise_with_default_action(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  const int was_dumpable = prctl(PR_GET_DUMPABLE);
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  kill(getpid(), signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
  prctl(PR_SET_DUMPABLE, was_dumpable);
}

}  // namespace stallwatch
