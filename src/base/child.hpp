// Other programs, started with no shell between.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace stallwatch {

// Its stdin and stdout are one socket, and its stderr is kept. It is killed when this goes.
class Child {
 public:
  // With `input`, that is its stdin instead. Throws Error.
  explicit Child(const std::vector<std::string>& command, const Descriptor* input = nullptr);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Both give up after `patience_s` in which no byte has moved. Reading gives nothing then, as it does at the end.
  bool write(std::string_view bytes, std::int64_t patience_s);
  std::string read(std::size_t most, std::int64_t patience_s);
  void close_input();

  // Kills it unless it has closed its output. Returns its status as a shell gives it.
  int finish();
  // The last lines on its stderr, as one.
  [[nodiscard]] std::string complaint() const;

 private:
  Descriptor socket_;
  Descriptor errors_;
  int pid_ = -1;
  bool is_at_end_ = false;
};

// Of what waitpid gave.
int shell_status(int status);

// As exec takes them. They point into `strings`.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

// So that a pipe closes when the job closes it, not when we end.
void close_descriptors_except(const std::vector<int>& kept);

struct Outcome {
  int status = 0;
  std::string output;
  std::string complaint;
};

// Throws Error if it cannot be started.
Outcome run_program(const std::vector<std::string>& command, std::string_view input = "",
                    std::int64_t patience_s = 120);

}  // namespace stallwatch
