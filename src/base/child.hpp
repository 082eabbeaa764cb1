// Runs other programs directly, without a shell.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace stallwatch {

// A child process whose stdin and stdout are one socket and whose stderr is captured. The destructor kills it.
class Child {
 public:
  // If `input` is given, it becomes the child's stdin instead. Throws Error.
  explicit Child(const std::vector<std::string>& command, const Descriptor* input = nullptr);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Both give up after `timeout_s` with no byte transferred. read then returns nothing, as it does at end of file.
  bool write(std::string_view bytes, std::int64_t timeout_s);
  std::string read(std::size_t most, std::int64_t timeout_s);
  void close_input();

  // Kills the child unless it has closed its output. Returns its exit status as a shell would.
  int finish();
  // Returns the last two lines of the child's stderr, joined into one.
  [[nodiscard]] std::string error_output() const;

 private:
  Descriptor socket_;
  Descriptor errors_;
  int pid_ = -1;
  bool is_at_end_ = false;
};

// Converts a status from waitpid to a shell's exit status.
int shell_status(int status);

// Returns a null-terminated array for exec, which points into `strings`.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

// Closes every other descriptor, so that a pipe closes when the job closes it and not when we exit.
void close_descriptors_except(const std::vector<int>& kept);

struct Outcome {
  int status = 0;
  std::string output;
  std::string error_output;
};

// Runs a program to its end. Throws Error if it cannot be started.
Outcome run_program(const std::vector<std::string>& command, std::string_view input = "", std::int64_t timeout_s = 120);

}  // namespace stallwatch
