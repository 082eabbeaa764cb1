// A host's single events on disk: segments, thinned to spread-out windows past a budget.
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
  // Throws Error if the disk refuses; the events are then given up.
  void flush();
  // Frees room for the summary, which matters more. False if there is nothing left to remove.
  bool remove_a_segment();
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

// Reads a host's events and slices in the order written, also while they grow.
class DetailReader {
 public:
  struct Uses {
    std::function<void(const ThreadEvents&)> events;
    std::function<void(const Slice&)> slice;
    std::function<void()> gap = [] {};  // some are missing here
  };

  DetailReader(std::filesystem::path summary, Names& names) : summary_(std::move(summary)), names_(names) {}

  // Each whole block that it has not read yet.
  void read(const Uses& use);
  [[nodiscard]] bool has_met_a_gap() const { return has_met_a_gap_; }

 private:
  // False if it cannot be used.
  bool read_block(const Block& block, const Uses& use);

  std::filesystem::path summary_;
  Names& names_;
  int segment_ = 0;
  std::size_t blocks_read_ = 0;  // of that segment
  bool has_met_a_gap_ = false;
};

void read_stacks(const std::filesystem::path& summary, const std::function<void(const StackSample&)>& use);

}  // namespace stallwatch
