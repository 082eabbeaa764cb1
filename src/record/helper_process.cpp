#include "record/helper_process.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <utility>

#include "base/error.hpp"
#include "events/clock.hpp"

namespace stallwatch {

bool IpcSocket::wait(Nanos timeout) const {
  pollfd ipc{.fd = socket_.get(), .events = POLLIN, .revents = 0};
  const timespec limit = as_timespec(timeout);
  return ppoll(&ipc, 1, timeout < 0 ? nullptr : &limit, nullptr) > 0;
}

HelperProcess::HelperProcess(const char* name, const std::function<int(const IpcSocket&)>& body) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_failure("cannot create a socket");
  ipc_ = IpcSocket(Descriptor(ends[0]));
  const IpcSocket other_end{Descriptor(ends[1])};
  pid_ = fork();
  if (pid_ < 0) throw system_failure("cannot start a process");
  if (pid_ > 0) return;
  ipc_ = IpcSocket();
  prctl(PR_SET_NAME, name, 0, 0, 0);
  try {
    _exit(body(other_end));
  } catch (...) {
    _exit(1);  // The child must never return into the parent's code.
  }
}

bool HelperProcess::finish(Nanos timeout) {
  const int pid = std::exchange(pid_, -1);
  if (pid <= 0) return false;
  kill(pid, SIGCONT);
  const bool is_exiting = timeout > 0 && ipc_.wait(timeout);
  if (!is_exiting) kill(pid, SIGKILL);
  // A child that is blocked on a dead disk cannot even be killed, so it is abandoned.
  int status = 0;
  const int options = is_exiting || ipc_.wait(kSecond) ? 0 : WNOHANG;
  return waitpid(pid, &status, options) == pid && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace stallwatch
