// For code that runs in the midst of other code: a hook in the job, or a signal handler.
#pragma once

#include <cerrno>

namespace stallwatch {

class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

}  // namespace stallwatch
