// A pipe that a thread of this process drains into a file.
//
// `> /dev/stderr` truncates a file, losing its unread output, but does nothing to a pipe. A pipe breaks when its reader
// dies, however, so use this only for a job that would not outlive this process anyway.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "base/descriptor.hpp"

namespace stallwatch {

class PipeDrain {
 public:
  // Closes `file` once every writer has closed the pipe. Bytes that cannot be written are dropped. Throws Error.
  explicit PipeDrain(Descriptor file);

  // Returns the write end. The caller closes it once the job has inherited it.
  [[nodiscard]] Descriptor take_input() { return std::move(input_); }
  // Returns the descriptors that must stay open.
  [[nodiscard]] std::vector<int> descriptors();

  // Returns once everything now in the pipe is in the file.
  void flush();

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;  // This guards file_ and keeps the bytes in order.
  Descriptor file_;
  Descriptor pipe_;
  Descriptor input_;
  std::jthread thread_;
};

}  // namespace stallwatch
