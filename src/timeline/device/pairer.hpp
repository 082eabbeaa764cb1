// Joins a range's records by id, in whatever order they come, in bounded memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "timeline/device/slice.hpp"

namespace stallwatch {

class Pairer {
 public:
  static constexpr std::uint32_t kMostOpen = 1 << 16;

  // Past `most_open` unfinished ranges, the one that has waited longest is given up.
  explicit Pairer(std::uint32_t most_open = kMostOpen) : most_open_(most_open) {}

  // Returns the sides that this record completes, valid until the next call. A device side waits for the range's name.
  std::span<const Slice> add(std::int32_t pid, const MarkerRecord& record);
  void give_up_the_rest();
  // Returns how many ranges lacked a side or had impossible times since the last call.
  std::int64_t take_given_up();

 private:
  // Entries are numbered from 1. Entry 0 closes the ring in which they stand by age.
  struct Entry {
    std::uint64_t id = 0;
    std::uint64_t owner = 0;
    std::array<Nanos, 4> times{};  // These are the host's start and end, then the device's.
    NameId name = kNoName;
    std::int32_t device = kHost;
    std::uint32_t next = 0;  // This links its bucket, or the free list.
    std::uint32_t older = 0;
    std::uint32_t newer = 0;
    std::uint8_t seen = 0;  // This has a bit for each time.
    std::uint8_t done = 0;  // This has a bit for each side.
    bool has_device_side = false;
    bool is_absurd = false;
  };

  std::uint32_t& bucket_of(std::uint64_t id, std::uint64_t owner);
  std::uint32_t open(std::uint64_t id, std::uint64_t owner);
  void close(std::uint32_t index);

  std::uint32_t most_open_;
  std::vector<Entry> entries_{1};
  std::vector<std::uint32_t> buckets_;
  std::uint32_t free_ = 0;
  std::int64_t given_up_ = 0;
  std::array<Slice, 2> sides_;
};

}  // namespace stallwatch
