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

  // The sides that this record completes; they last until the next call. The device's waits for the name.
  std::span<const Slice> add(std::int32_t pid, const MarkerRecord& record);
  void give_up_the_rest();
  // The ranges that lack a side, or whose side ends before it starts or years after, since the last call.
  std::int64_t take_given_up();

 private:
  // Entries are numbered from 1. Entry 0 closes the ring in which they stand by age.
  struct Entry {
    std::uint64_t id = 0;
    std::uint64_t owner = 0;
    std::array<Nanos, 4> times{};  // the host's start and end, then the device's
    NameId name = kNoName;
    std::int32_t device = kHost;
    std::uint32_t next = 0;  // in its bucket, or among the free
    std::uint32_t older = 0;
    std::uint32_t newer = 0;
    std::uint8_t seen = 0;  // a bit for each time
    std::uint8_t done = 0;  // a bit for each side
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
