// A forked helper process, with a socket to its parent.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <optional>
#include <vector>

#include "base/child.hpp"
#include "events/event.hpp"

namespace stallwatch {

// One end of a socket pair that carries trivially copyable values. Sending and receiving never block.
class IpcSocket {
 public:
  explicit IpcSocket(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  void send(const auto& value) const { ::send(socket_.get(), &value, sizeof value, MSG_DONTWAIT | MSG_NOSIGNAL); }
  // Returns true once a value has arrived or the other end has closed. A negative timeout waits forever.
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

// Owns the child: the destructor kills it, unless it was detached or has finished.
class HelperProcess {
 public:
  // The child runs `body` and exits with what it returns. Throws Error if it cannot be started.
  HelperProcess(const char* name, const std::function<int(const IpcSocket&)>& body);
  HelperProcess(const HelperProcess&) = delete;
  HelperProcess& operator=(const HelperProcess&) = delete;
  ~HelperProcess() { finish(0); }

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] const IpcSocket& ipc() const { return ipc_; }
  // Waits up to `timeout` for the child to exit, and then kills it. Returns whether it exited with 0.
  bool finish(Nanos timeout);
  // Lets the child outlive this object and this process.
  void detach() { pid_ = -1; }

 private:
  int pid_ = -1;
  IpcSocket ipc_;
};

}  // namespace stallwatch
