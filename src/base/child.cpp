#include "base/child.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

bool becomes_ready(const Descriptor& socket, short events, std::int64_t timeout_s) {
  pollfd wanted{.fd = socket.get(), .events = events, .revents = 0};
  return poll(&wanted, 1, static_cast<int>(timeout_s * 1000)) > 0;
}

// Moves a descriptor above the standard streams, which the caller may have closed.
Descriptor raised(int fd) { return Descriptor(fcntl(Descriptor(fd).get(), F_DUPFD_CLOEXEC, 3)); }

}  // namespace

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& each : strings) pointers.push_back(const_cast<char*>(each.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

int shell_status(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

Child::Child(const std::vector<std::string>& command, const Descriptor* input)
    : errors_(raised(memfd_create("errors", MFD_CLOEXEC))) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_failure("cannot create a socket");
  socket_ = raised(ends[0]);
  const Descriptor other_end = raised(ends[1]);
  const std::vector<char*> arguments = c_strings(command);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, (input != nullptr ? *input : other_end).get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, other_end.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors_.get(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int code = posix_spawnp(&pid_, arguments.front(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw system_failure("cannot run " + command.front(), code);
}

Child::~Child() { finish(); }

bool Child::write(std::string_view bytes, std::int64_t timeout_s) {
  while (!bytes.empty()) {
    if (!becomes_ready(socket_, POLLOUT, timeout_s)) return false;
    const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) return false;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(sent, 0)));
  }
  return true;
}

std::string Child::read(std::size_t most, std::int64_t timeout_s) {
  std::string bytes;
  if (!becomes_ready(socket_, POLLIN, timeout_s)) return bytes;
  bytes.resize_and_overwrite(most, [&](char* into, std::size_t) {
    return static_cast<std::size_t>(std::max<ssize_t>(recv(socket_.get(), into, most, 0), 0));
  });
  is_at_end_ = bytes.empty();
  return bytes;
}

void Child::close_input() { shutdown(socket_.get(), SHUT_WR); }

int Child::finish() {
  const int pid = std::exchange(pid_, -1);
  if (pid <= 0) return 0;
  if (!is_at_end_) kill(pid, SIGKILL);
  int status = 0;
  waitpid(pid, &status, 0);
  return shell_status(status);
}

std::string Child::error_output() const {
  constexpr off_t kMostBytes = 4096;
  const off_t size = lseek(errors_.get(), 0, SEEK_END);
  const std::string all = errors_.read_at(static_cast<std::size_t>(std::max<off_t>(size - kMostBytes, 0)), kMostBytes);
  const auto lines = split(all, "\r\n");
  return join({lines.end() - std::min<std::ptrdiff_t>(std::ssize(lines), 2), lines.end()}, " ");
}

void close_descriptors_except(const std::vector<int>& kept) {
  std::vector<int> open;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
    open.push_back(static_cast<int>(parse_integer(entry.path().filename().native()).value_or(-1)));
  }
  for (const int fd : open) {
    if (!std::ranges::contains(kept, fd)) close(fd);
  }
}

Outcome run_program(const std::vector<std::string>& command, std::string_view input, std::int64_t timeout_s) {
  Child child(command);
  child.write(input, timeout_s);
  child.close_input();
  Outcome outcome;
  for (std::string bytes; !(bytes = child.read(1 << 16, timeout_s)).empty();) outcome.output += bytes;
  outcome.status = child.finish();
  outcome.error_output = child.error_output();
  return outcome;
}

}  // namespace stallwatch
