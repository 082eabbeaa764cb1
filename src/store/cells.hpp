// Encodes values as the bytes of a column, and decodes them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "timeline/histogram.hpp"

namespace stallwatch {

// Thrown for a payload that passes its checksum but whose contents are invalid.
struct Malformed : std::runtime_error {
  Malformed() : runtime_error("malformed block") {}
};

inline constexpr std::size_t kLongestVarint = 10;

inline char* put_varint(char* out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) [[unlikely]]
    *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

class CellWriter {
 public:
  void varint(std::uint64_t value) {
    std::array<char, kLongestVarint> buffer;
    bytes_.append(buffer.data(), put_varint(buffer.data(), value));
  }
  void put(std::int64_t value) {
    varint((static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63));
  }
  void put(double value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void put(std::string_view text) {
    varint(text.size());
    bytes_ += text;
  }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void put(Enum value) {
    varint(static_cast<std::uint64_t>(value));
  }
  template <class T>
  void put(const std::optional<T>& value) {
    varint(value ? 1 : 0);
    if (value) put(*value);
  }
  template <std::size_t N>
  void put(const std::array<std::int64_t, N>& values) {
    put_list(values);
  }
  template <class T>
  void put(const std::vector<T>& values) {
    put_list(values);
  }
  void put(const Histogram& histogram) {
    put(histogram.first_key());
    put_list(histogram.counts());
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }
  std::string take() { return std::move(bytes_); }
  void clear() { bytes_.clear(); }
  void reserve(std::size_t size) { bytes_.reserve(size); }

 private:
  void put_list(const auto& values) {
    varint(values.size());
    for (const auto& value : values) put(value);
  }

  std::string bytes_;
};

// Every read throws Malformed instead of reading past the end.
class CellReader {
 public:
  explicit CellReader(std::string_view bytes) : bytes_(bytes) {}

  [[nodiscard]] bool done() const { return bytes_.empty(); }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(take(1)[0]);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed();
  }
  std::string_view sized() { return take(varint()); }

  void get(std::int64_t& value) {
    const std::uint64_t zigzag = varint();
    value = static_cast<std::int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
  }
  void get(double& value) { std::memcpy(&value, take(sizeof value).data(), sizeof value); }
  void get(std::string& text) { text = sized(); }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void get(Enum& value) {
    value = static_cast<Enum>(std::min<std::uint64_t>(varint(), UINT8_MAX));
  }
  template <class T>
  void get(std::optional<T>& value) {
    if (varint() != 0) get(value.emplace());
  }
  template <std::size_t N>
  void get(std::array<std::int64_t, N>& values) {
    const std::uint64_t size = varint();
    for (std::uint64_t i = 0; i < size; ++i) {
      std::int64_t from_a_later_version = 0;
      get(i < N ? values[i] : from_a_later_version);
    }
  }
  template <class T>
  void get(std::vector<T>& values) {
    for (std::uint64_t left = varint(); left > 0; --left) get(values.emplace_back());
  }
  void get(Histogram& histogram) {
    std::int64_t key = 0;
    get(key);
    for (std::uint64_t left = varint(); left > 0; --left) {
      std::int64_t count = 0;
      get(count);
      if (key < 0 || key >= Histogram::kKeys) throw Malformed();
      histogram.add_to(key++, count);
    }
  }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > bytes_.size()) throw Malformed();
    const std::string_view taken = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return taken;
  }

  std::string_view bytes_;
};

}  // namespace stallwatch
