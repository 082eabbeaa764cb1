// Lists the struct offsets that a stack walk needs for each 64-bit CPython version, taken from CPython's headers.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stallwatch {

struct PythonLayout {
  int minor_version;
  int thread_frame;  // This is an offset in PyThreadState.
  int cframe_frame;  // This is an offset in _PyCFrame, or -1 if the thread state points directly at the frame.
  int frame_previous;
  int frame_code;
  int frame_instruction;
  int frame_owner;  // This is -1 in versions that have no marker frames for calls from C.
  int code_flags;
  int code_first_line;
  int code_file;
  int code_name;
  int code_line_table;
  int code_instructions;  // This is -1 in versions whose frames store an instruction index instead of an address.
  int ascii_text;
  int wide_text;
};

// clang-format off
inline constexpr std::array kPythonLayouts{
    PythonLayout{10, 24, -1, 24, 32, 96, -1, 36, 40, 104, 112, 120,  -1, 48, 72},
    PythonLayout{11, 56,  8, 48, 32, 56, -1, 48, 72, 112, 120, 136, 184, 48, 72},
    PythonLayout{12, 56,  0,  8,  0, 56, 70, 48, 68, 112, 120, 136, 192, 40, 56},
    PythonLayout{13, 72, -1,  8,  0, 56, 70, 48, 68, 112, 120, 136, 200, 40, 56},
    PythonLayout{14, 72, -1,  8,  0, 56, 74, 48, 68, 112, 120, 136, 208, 40, 56},
};
// clang-format on

// Returns the line of the instruction at `index`, relative to the function's first line.
std::int64_t line_offset(int minor_version, std::string_view table, std::int64_t index);

}  // namespace stallwatch
