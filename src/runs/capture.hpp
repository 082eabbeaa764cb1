// Captures a job's output, masks its secrets, and forwards it.
//
// The job writes to an in-memory file. Unlike a pipe, that cannot fill up or break when its reader dies. Unlike a file
// on disk, it stores no secret. One helper process copies from it and frees what it has read. A second frees any excess
// backlog, so that the file stays small if the first hangs or is killed. Both exit when the job and all its descendants
// have closed the file.
#pragma once

#include <filesystem>
#include <optional>

#include "base/descriptor.hpp"
#include "runs/secrets.hpp"

namespace stallwatch {

class Capture {
 public:
  // Forwards the output to `file` through an OutputWriter, or else to this process's stdout. Throws Error.
  Capture(const std::optional<std::filesystem::path>& file, Secrets secrets);

  // Returns the descriptor for the job's stdout and stderr. The caller closes it once the job has inherited it.
  [[nodiscard]] Descriptor take_input() { return std::move(input_); }
  // Returns the value for kCaptureVariable in the job's environment.
  [[nodiscard]] const std::string& address() const { return address_; }

  // Call this after the job has ended. It returns when all output has been written, or when the copier is stuck.
  void flush() const;

 private:
  Descriptor input_;
  Mapping progress_;
  std::string address_;
  int copier_ = -1;
};

}  // namespace stallwatch
