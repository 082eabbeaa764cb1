// Takes what a job prints, masks its secrets, and writes it on.
//
// The job writes to a file in memory. Unlike a pipe, that can neither fill up nor break, whatever becomes of its
// reader; unlike a file on disk, it keeps no secret. One process of ours copies from it and frees what it has read. A
// second frees whatever the first is too far behind to keep, so that the file stays small if the first hangs or is
// killed. Both end when the job and all that it has started have closed the file.
#pragma once

#include <filesystem>
#include <optional>

#include "base/descriptor.hpp"
#include "runs/secrets.hpp"

namespace stallwatch {

class Capture {
 public:
  // It writes to `file`, as OutputWriter does, or else to this process's stdout. Throws Error.
  Capture(const std::optional<std::filesystem::path>& file, Secrets secrets);

  // The job's stdout and stderr. The caller closes it once the job has it.
  [[nodiscard]] Descriptor take_input() { return std::move(input_); }
  // The value for kCaptureVariable in the job's environment.
  [[nodiscard]] const std::string& address() const { return address_; }

  // Call it once the job has ended. It returns when all that was printed has been written, or the copying is stuck.
  void flush() const;

 private:
  Descriptor input_;
  Mapping progress_;
  std::string address_;
  int copier_ = -1;
};

}  // namespace stallwatch
