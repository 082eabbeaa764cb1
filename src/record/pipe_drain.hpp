// A pipe that a thread of this process empties into a file.
//
// `> /dev/stderr` truncates a file, with whatever has not been read from it yet, and does nothing to a pipe. But a pipe
// breaks when its reader dies, so this is only for a job that would not outlive this process anyway.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

#include "base/descriptor.hpp"

namespace stallwatch {

class PipeDrain {
 public:
  // Closes `file` once every writer has closed the pipe. What the file does not take is dropped. Throws Error.
  explicit PipeDrain(Descriptor file);

  // The end to write to. The caller closes it once the job has it.
  [[nodiscard]] Descriptor take_input() { return std::move(input_); }
  // Those that must stay open.
  [[nodiscard]] std::vector<int> descriptors();

  // Returns when all that is in the pipe now is in the file.
  void flush();

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;  // guards file_, and keeps the bytes in order
  Descriptor file_;
  Descriptor pipe_;
  Descriptor input_;
  std::jthread thread_;
};

}  // namespace stallwatch
