#include "record/pipe_drain.hpp"

#include <poll.h>
#include <sys/ioctl.h>

#include <array>

#include "base/error.hpp"
#include "base/files.hpp"

namespace stallwatch {

PipeDrain::PipeDrain(Descriptor file) : file_(std::move(file)) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("cannot create a pipe");
  pipe_ = Descriptor(ends[0]);
  input_ = Descriptor(ends[1]);
  fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

std::vector<int> PipeDrain::descriptors() {
  const std::scoped_lock lock(mutex_);
  return {pipe_.get(), file_.get()};
}

void PipeDrain::flush() {
  const std::scoped_lock lock(mutex_);
  int waiting = 0;
  if (ioctl(pipe_.get(), FIONREAD, &waiting) != 0 || waiting == 0) return;
  std::string bytes(static_cast<std::size_t>(waiting), '\0');
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(read(pipe_.get(), bytes.data(), bytes.size()), 0)));
  try {
    write_all(file_, bytes, "the job's output");
  } catch (const Error&) {
    return;  // Drop the bytes, so that the job's writes never block.
  }
}

void PipeDrain::work(const std::stop_token& stop) {
  constexpr int kPollTimeoutMs = 100;
  for (pollfd watched{.fd = pipe_.get(), .events = POLLIN}; !stop.stop_requested();) {
    if (poll(&watched, 1, kPollTimeoutMs) <= 0) continue;
    if ((watched.revents & POLLIN) == 0) break;
    flush();
  }
  const std::scoped_lock lock(mutex_);
  file_ = Descriptor();
}

}  // namespace stallwatch
