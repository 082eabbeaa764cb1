#include "undo/protected_process.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <format>
#include <sstream>
#include <thread>

#include "base/child.hpp"
#include "base/exit.hpp"
#include "undo/system_calls.hpp"

namespace stallwatch::undo {
namespace {

constexpr int kMarkEveryMs = 10;
// These have a daemon start their command, which is then no descendant of theirs.
constexpr std::array kStartElsewhere{"docker", "podman", "nerdctl", "srun", "sbatch", "systemd-run"};

class Tracer {
 public:
  explicit Tracer(const std::filesystem::path& folder) : journal_(folder) {}

  void start(const std::function<int()>& body, int errors) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) throw system_failure("cannot create a pipe");
    const Descriptor waits(ends[0]);
    const Descriptor releases(ends[1]);
    first_ = fork();
    if (first_ < 0) throw system_failure("cannot start a process");
    if (first_ == 0) {
      close_descriptors_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, errors, waits.get()});
      if (char go = 0; read(waits.get(), &go, 1) != 1) _exit(1);
      close(waits.get());
      dup2(errors, STDERR_FILENO);
      close(errors);
      _exit(exit_status_of([&] {
        stop_at_file_changes();
        return body();
      }));
    }
    threads_.insert(first_);
    constexpr long kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                              PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    if (ptrace(PTRACE_SEIZE, first_, 0, kOptions) != 0 || write(releases.get(), "", 1) != 1)
      throw system_failure("cannot protect your files during a trial, because this machine does not allow ptrace");
  }

  // Returns when the first process ends, or `parent` or a signal asks for the end.
  std::optional<int> follow(int parent) {
    sigset_t signals;
    sigfillset(&signals);
    const Descriptor arrived(signalfd(-1, &signals, SFD_NONBLOCK));
    while (true) {
      journal_.mark_alive();
      int status = 0;
      // The limit keeps the journal marked, and the parent heard, while the job makes calls without end.
      for (int thread = 0, count = 0; count < 64 && (thread = waitpid(-1, &status, __WALL | WNOHANG)) > 0; ++count) {
        if (WIFSTOPPED(status)) {
          resume(thread, status);
        } else if (threads_.erase(thread); thread == first_) {
          return shell_status(status);
        }
      }
      std::array waits{pollfd{.fd = parent, .events = POLLIN}, pollfd{.fd = arrived.get(), .events = POLLIN}};
      poll(waits.data(), waits.size(), kMarkEveryMs);
      if (waits[0].revents != 0) return std::nullopt;
      for (signalfd_siginfo signal{}; read(arrived.get(), &signal, sizeof signal) > 0;) {
        if (signal.ssi_signo == SIGTERM) return std::nullopt;
      }
    }
  }

  void kill_all() {
    for (const int thread : threads_) kill(thread, SIGKILL);
    int status = 0;
    for (int thread = 0; (thread = waitpid(-1, &status, __WALL)) > 0; journal_.mark_alive()) {
      if (WIFSTOPPED(status)) kill(thread, SIGKILL);  // It was being forked.
    }
  }

 private:
  void resume(int thread, int status) {
    threads_.insert(thread);
    const int event = status >> 16;
    const int signal = WSTOPSIG(status);
    if (event == PTRACE_EVENT_SECCOMP) journal_call(thread, journal_);
    if (event == PTRACE_EVENT_EXEC) {
      if (std::uint64_t former = 0;
          ptrace(PTRACE_GETEVENTMSG, thread, 0, &former) == 0 && std::cmp_not_equal(former, thread))
        threads_.erase(static_cast<int>(former));
      if (const std::string program = program_of(thread); std::ranges::contains(kStartElsewhere, program))
        throw Error(std::format(
            "cannot follow what `{0}` starts, or undo its writes. Run `stallwatch tune` under {0} instead", program));
    }
    const bool is_stopped_by_job_control = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
    ptrace(is_stopped_by_job_control ? PTRACE_LISTEN : PTRACE_CONT, thread, 0, event == 0 ? signal : 0);
  }

  Journal journal_;
  std::set<int> threads_;
  int first_ = 0;
};

// The helper reports in lines: the status, whether the rollback is complete, the refusal, and any notices.
std::string describe(const Ending& ending) {
  std::string text = std::format("{} {}\n{}\n", ending.status.value_or(-1), ending.rollback.is_complete ? 1 : 0,
                                 printable(ending.refusal));
  for (const std::string& notice : ending.rollback.notices) text += printable(notice) + '\n';
  return text;
}

int run_helper(const std::filesystem::path& folder, int parent, int errors, const std::function<int()>& body) {
  Ending ending;
  std::optional<Tracer> tracer;
  try {
    tracer.emplace(folder).start(body, errors);
    close(errors);
    ending.status = tracer->follow(parent);
  } catch (const std::exception& error) {
    ending.refusal = error.what();
  }
  if (tracer) tracer->kill_all();
  ending.rollback = roll_back(folder, Delay::none);
  const std::string report = describe(ending);
  if (send(parent, report.data(), report.size(), MSG_NOSIGNAL) < 0 && ending.rollback.is_complete)
    std::filesystem::remove_all(folder);
  return 0;
}

}  // namespace

ProtectedProcess::ProtectedProcess(std::filesystem::path folder, const Descriptor& lock, const Descriptor& errors,
                                   const std::function<int()>& body)
    : folder_(std::move(folder)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_failure("cannot create a socket");
  socket_ = Descriptor(ends[0]);
  const Descriptor other_end(ends[1]);
  std::fflush(nullptr);
  helper_ = fork();
  if (helper_ < 0) throw system_failure("cannot start a process");
  if (helper_ > 0) return;
  setsid();
  prctl(PR_SET_NAME, "sw-undo", 0, 0, 0);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
  // Each launch reads a file on stdin from its start, but a terminal or a pipe cannot be read twice.
  if (lseek(STDIN_FILENO, 0, SEEK_SET) != 0 || isatty(STDIN_FILENO) != 0) dup2(null, STDIN_FILENO);
  close_descriptors_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, lock.get(), errors.get(), other_end.get()});
  _exit(exit_status_of([&] { return run_helper(folder_, other_end.get(), errors.get(), body); }));
}

ProtectedProcess::~ProtectedProcess() {
  if (helper_ < 0) return;
  shutdown(socket_.get(), SHUT_WR);
  waitpid(helper_, nullptr, 0);
}

Ending ProtectedProcess::finish() {
  shutdown(socket_.get(), SHUT_WR);
  std::string report;
  std::array<char, 4096> bytes{};
  for (ssize_t size = 0; (size = read(socket_.get(), bytes.data(), bytes.size())) > 0;)
    report.append(bytes.data(), static_cast<std::size_t>(size));
  waitpid(std::exchange(helper_, -1), nullptr, 0);
  Ending ending;
  std::istringstream lines(report);
  if (int status = 0; lines >> status >> ending.rollback.is_complete) {
    if (status >= 0) ending.status = status;
    std::getline(lines.ignore(), ending.refusal);
    for (std::string notice; std::getline(lines, notice);) ending.rollback.notices.push_back(notice);
    return ending;
  }
  // The kernel has sent the tree SIGKILL, and a write that is under way still completes.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  return {.refusal = "the helper that protects your files was killed", .rollback = roll_back(folder_, Delay::none)};
}

}  // namespace stallwatch::undo
