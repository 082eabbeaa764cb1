// Reads a CPython thread's stack from another process, without stopping it or taking its GIL.
//
// The thread keeps running, so any pointer may be stale. A walk that finds anything but a code object is abandoned.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "base/frame.hpp"
#include "system/python_layout.hpp"

namespace stallwatch {

class PythonStackReader {
 public:
  static constexpr std::size_t kDeepest = 256;

  // `code_type` is the address of PyCode_Type in the target process.
  PythonStackReader(int pid, const PythonLayout& layout, std::uint64_t code_type)
      : pid_(pid), layout_(&layout), code_type_(code_type) {}

  // Identifies a frame by its code object and current instruction.
  struct RawFrame {
    std::uint64_t code = 0;
    std::int64_t instruction = 0;
  };

  // If `raw` is given, it receives one entry per frame of the stack.
  std::optional<Stack> read(std::uint64_t thread_state, std::vector<RawFrame>* raw = nullptr);
  [[nodiscard]] bool has_cut_the_last() const { return has_cut_the_last_; }

 private:
  struct Code {
    std::array<std::uint64_t, 4> identity{};  // The address alone is not enough, because it can be reused.
    std::string file;
    std::string function;
    std::string line_table;
  };

  [[nodiscard]] std::optional<std::vector<RawFrame>> walk(std::uint64_t thread_state);
  const Code* code_at(std::uint64_t address, const std::byte* header);
  [[nodiscard]] std::optional<std::string> read_text(std::uint64_t address) const;
  [[nodiscard]] std::optional<std::string> read_bytes(std::uint64_t address, std::uint64_t size) const;
  [[nodiscard]] std::optional<std::uint64_t> read_word(std::uint64_t address) const;

  int pid_;
  const PythonLayout* layout_;
  std::uint64_t code_type_;
  std::unordered_map<std::uint64_t, Code> codes_;
  bool has_cut_the_last_ = false;
};

}  // namespace stallwatch
