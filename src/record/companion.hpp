// A forked process of our own beside the job, with a line to it.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <optional>
#include <vector>

#include "base/child.hpp"
#include "events/event.hpp"

namespace stallwatch {

// One end of a socket pair that carries plain values.
class Line {
 public:
  explicit Line(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  void send(const auto& value) const { ::send(socket_.get(), &value, sizeof value, MSG_DONTWAIT | MSG_NOSIGNAL); }
  // True once there is a value, or the other end has closed. A negative timeout is none.
  [[nodiscard]] bool wait(Nanos timeout) const;
  template <class T>
  [[nodiscard]] std::optional<T> receive() const {
    T value{};
    return recv(socket_.get(), &value, sizeof value, MSG_DONTWAIT) == sizeof value ? std::optional(value)
                                                                                   : std::nullopt;
  }
  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  Descriptor socket_;
};

class Companion {
 public:
  // The child runs `body` and exits with what it returns. Throws Error if it cannot be started.
  Companion(const char* name, const std::function<int(const Line&)>& body);
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;
  ~Companion() { finish(0); }

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] const Line& line() const { return line_; }
  // Gives it `patience` to exit, and then kills it. True if it exited with 0.
  bool finish(Nanos patience);
  // So that it outlives this process.
  void let_go() { pid_ = -1; }

 private:
  int pid_ = -1;
  Line line_;
};

}  // namespace stallwatch
