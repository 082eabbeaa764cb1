// A host's single events on disk: segments, thinned to spread-out windows past a budget.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "store/block.hpp"
#include "store/detail_codec.hpp"
#include "store/stack_codec.hpp"

namespace stallwatch {

class DetailWriter {
 public:
  static constexpr std::int64_t kDefaultBudget = std::int64_t{192} << 20;

  DetailWriter(std::filesystem::path summary, const Names& names, std::int64_t budget_bytes = kDefaultBudget)
      : summary_(std::move(summary)), encoder_(names), budget_bytes_(budget_bytes) {}

  void add(const ThreadLabel& thread, std::span<const Event> events) { encoder_.add(thread, events); }
  void add(const StackSample& sample) { stacks_.add(sample); }
  [[nodiscard]] bool block_is_full() const { return encoder_.events() >= 1 << 17; }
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
  StackEncoder stacks_;
  std::int64_t budget_bytes_;
  std::vector<Segment> segments_;
  int segments_made_ = 0;
  std::optional<BlockWriter> open_segment_;
};

// Calls `use` for each whole block's events, in the order written.
void read_detail(const std::filesystem::path& summary, Names& names,
                 const std::function<void(const ThreadEvents&)>& use);

void read_stacks(const std::filesystem::path& summary, const std::function<void(const StackSample&)>& use);

}  // namespace stallwatch
