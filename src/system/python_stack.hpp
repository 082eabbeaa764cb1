// Reads a CPython thread's stack out of another process, without stopping it or taking its GIL.
//
// The thread may move on meanwhile, so every pointer is suspect. A walk that meets anything but a
// code object is given up.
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

  // `code_type` is the address of PyCode_Type there.
  PythonStackReader(int pid, const PythonLayout& layout, std::uint64_t code_type)
      : pid_(pid), layout_(&layout), code_type_(code_type) {}

  // Where in its code a frame stands.
  struct RawFrame {
    std::uint64_t code = 0;
    std::int64_t instruction = 0;
  };

  // `raw` gets an entry for each frame of the stack.
  std::optional<Stack> read(std::uint64_t thread_state, std::vector<RawFrame>* raw = nullptr);
  [[nodiscard]] bool has_cut_the_last() const { return has_cut_the_last_; }

 private:
  struct Code {
    std::array<std::uint64_t, 4> identity{};  // an address alone may be used again for other code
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
