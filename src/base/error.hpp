// The exception for every failure outside the probe. The command prints its message and exits with its status.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace stallwatch {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int exit_status = 1) : runtime_error(message), exit_status_(exit_status) {}
  [[nodiscard]] int exit_status() const { return exit_status_; }

 private:
  int exit_status_;
};

// Returns the error for invalid usage or input, which exits with 2.
inline Error bad_input(const std::string& message) { return Error(message, 2); }

inline Error system_failure(const std::string& what, int code = errno) {
  return Error(what + ": " + std::generic_category().message(code));
}

}  // namespace stallwatch
