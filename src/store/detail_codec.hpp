// Encodes individual events as the payload of a detail block, and decodes them.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "timeline/detail.hpp"

namespace stallwatch {

class DetailEncoder {
 public:
  explicit DetailEncoder(const Names& names) : names_(names) {}

  void add(const ThreadLabel& thread, std::span<const Event> events);
  [[nodiscard]] std::size_t events() const { return events_; }
  [[nodiscard]] Nanos begin_ns() const { return begin_ns_; }
  [[nodiscard]] Nanos end_ns() const { return end_ns_; }
  // Returns the payload of everything added so far, and resets the encoder.
  std::string finish();

  struct Stretch {
    std::int64_t pid = 0;
    std::int64_t tid = 0;
    std::int64_t stage = 0;
    Role role{};
    Nanos first_ns = 0;
    std::int64_t events = 0;
  };

 private:
  struct Column {
    std::string bytes;
    std::size_t used = 0;
  };

  const Names& names_;
  std::vector<Stretch> stretches_;
  std::array<Column, 4> columns_;
  std::vector<std::uint8_t> names_used_;
  std::size_t events_ = 0;
  Nanos begin_ns_ = 0;
  Nanos end_ns_ = 0;
};

// Names are interned in `names`, and the events refer to them there. Throws Malformed.
std::vector<ThreadEvents> decode_detail(std::string_view payload, Names& names);

}  // namespace stallwatch
