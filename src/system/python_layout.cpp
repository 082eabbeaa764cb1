#include "system/python_layout.hpp"

namespace stallwatch {
namespace {

// Decodes Python 3.10's table. Each pair of bytes holds a length of code and a signed line delta (-128 for no line).
std::int64_t line_in_pairs(std::string_view table, std::int64_t index) {
  std::int64_t line = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at + 1 < table.size() && end <= 2 * index; at += 2) {
    end += static_cast<unsigned char>(table[at]);
    if (const auto change = static_cast<std::int8_t>(table[at + 1]); change != INT8_MIN) line += change;
  }
  return line;
}

// Each byte holds six bits, least significant first. The value's lowest bit is its sign.
std::int64_t signed_varint(std::string_view bytes) {
  std::int64_t value = 0;
  for (std::size_t i = 0; i < bytes.size() && i < 6; ++i) {
    value |= std::int64_t{bytes[i] & 0x3f} << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// Decodes the table of Python 3.11 and later. A byte with its top bit set starts an entry, and holds a four-bit form
// and the instruction count minus 1.
std::int64_t line_in_entries(std::string_view table, std::int64_t index) {
  std::int64_t line = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at < table.size() && end <= index; ++at) {
    if ((table[at] & 0x80) == 0) continue;
    const int form = (table[at] >> 3) & 15;
    end += (table[at] & 7) + 1;
    if (form == 11 || form == 12) line += form - 10;
    if (form == 13 || form == 14) line += signed_varint(table.substr(at + 1));
  }
  return line;
}

}  // namespace

std::int64_t line_offset(int minor_version, std::string_view table, std::int64_t index) {
  return minor_version == 10 ? line_in_pairs(table, index) : line_in_entries(table, index);
}

}  // namespace stallwatch
