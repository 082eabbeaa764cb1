// Starts a background process that outlives the command that started it.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "base/child.hpp"
#include "base/error.hpp"

namespace stallwatch {

// Runs `work` in its own session, with nothing open but `kept`. Throws Error if it cannot be started.
inline void start_daemon(const char* name, const Descriptor& kept, const std::function<void()>& work) {
  const int child = fork();
  if (child < 0) throw system_failure("cannot start a process");
  if (child > 0) {
    int status = 0;
    waitpid(child, &status, 0);
    if (status != 0) throw Error("cannot start a process");
    return;
  }
  setsid();
  if (const int daemon = fork(); daemon != 0) _exit(daemon < 0 ? 1 : 0);
  prctl(PR_SET_NAME, name, 0, 0, 0);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT}) std::signal(signal, SIG_DFL);
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
  close_descriptors_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, kept.get()});
  try {
    work();
  } catch (...) {
    _exit(1);  // The child must never return into the caller's code.
  }
  _exit(0);
}

}  // namespace stallwatch
