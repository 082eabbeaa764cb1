// Stores a host's individual events in segment files. Past a disk budget, segments are evicted so that the rest stay
// evenly spread.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "store/block.hpp"
#include "store/detail_codec.hpp"
#include "store/slice_codec.hpp"
#include "store/stack_codec.hpp"

namespace stallwatch {

class DetailWriter {
 public:
  static constexpr std::int64_t kDefaultBudget = std::int64_t{192} << 20;

  DetailWriter(std::filesystem::path summary, const Names& names, std::int64_t budget_bytes = kDefaultBudget)
      : summary_(std::move(summary)), encoder_(names), slices_(names), budget_bytes_(budget_bytes) {}

  void add(const ThreadLabel& thread, std::span<const Event> events) { encoder_.add(thread, events); }
  void add(const StackSample& sample) { stacks_.add(sample); }
  void add(const Slice& slice) { slices_.add(slice); }
  [[nodiscard]] bool block_is_full() const { return encoder_.events() >= 1 << 17 || slices_.size() >= 1 << 14; }
  // Throws Error if the write fails, and the buffered events are then dropped.
  void flush();
  // Frees disk space for the summary, which matters more. Returns false if nothing is left to remove.
  bool evict_segment();
  [[nodiscard]] std::int64_t bytes_on_disk() const;

 private:
  struct Segment {
    int number = 0;
    Nanos begin_ns = 0;
    std::int64_t bytes = 0;
  };

  void append(const BlockLabel& label, std::string_view payload);

  std::filesystem::path summary_;
  DetailEncoder encoder_;
  SliceEncoder slices_;
  StackEncoder stacks_;
  std::int64_t budget_bytes_;
  std::vector<Segment> segments_;
  int segments_made_ = 0;
  std::optional<BlockWriter> open_segment_;
};

// Reads a host's events and slices in the order written, even while the files grow.
class DetailReader {
 public:
  struct Uses {
    std::function<void(const ThreadEvents&)> events;
    std::function<void(const Slice&)> slice;
    std::function<void()> gap = [] {};  // This is called where data is missing.
  };

  DetailReader(std::filesystem::path summary, Names& names) : summary_(std::move(summary)), names_(names) {}

  // Delivers every complete block that has not been read yet.
  void read(const Uses& use);
  [[nodiscard]] bool has_gap() const { return has_gap_; }

 private:
  // Returns false if the block is unusable.
  bool read_block(const Block& block, const Uses& use);

  std::filesystem::path summary_;
  Names& names_;
  int segment_ = 0;
  std::size_t blocks_read_ = 0;  // This counts within the current segment.
  bool has_gap_ = false;
};

void read_stacks(const std::filesystem::path& summary, const std::function<void(const StackSample&)>& use);

}  // namespace stallwatch
