#include "store/detail_store.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "store/cells.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

constexpr std::int64_t kSegmentsInBudget = 64;

// A segment may have been evicted since it was listed. read_run reports any other loss.
std::optional<BlockFile> open_segment(const std::filesystem::path& segment) {
  try {
    return BlockFile(segment);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Returns false if the block is unusable.
bool with_payload(const Block& block, const auto& use) {
  try {
    const auto payload = block.payload();
    if (payload) use(*payload);
    return payload.has_value();
  } catch (const Malformed&) {
    return false;
  }
}

}  // namespace

void DetailWriter::flush() {
  // Drain every encoder first, so that none keeps growing while writes fail.
  std::vector<std::pair<BlockLabel, std::string>> blocks;
  if (encoder_.events() > 0) {
    const BlockLabel label{.kind = BlockKind::detail, .begin_ns = encoder_.begin_ns(), .end_ns = encoder_.end_ns()};
    blocks.emplace_back(label, encoder_.finish());
  }
  if (slices_.size() > 0) {
    const BlockLabel label = slices_.label();
    blocks.emplace_back(label, slices_.finish());
  }
  if (!stacks_.empty()) {
    const BlockLabel label{.kind = BlockKind::stacks, .begin_ns = stacks_.begin_ns(), .end_ns = stacks_.end_ns()};
    blocks.emplace_back(label, stacks_.finish());
  }
  for (const auto& [label, payload] : blocks) append(label, payload);
}

void DetailWriter::append(const BlockLabel& label, std::string_view payload) {
  if (!open_segment_) {
    open_segment_.emplace(segment_path(summary_, segments_made_));
    segments_.push_back({.number = segments_made_++, .begin_ns = label.begin_ns});
  }
  open_segment_->append(label, payload);
  segments_.back().bytes = open_segment_->size();
  if (segments_.back().bytes >= budget_bytes_ / kSegmentsInBudget) open_segment_.reset();
  while (bytes_on_disk() > budget_bytes_ && segments_.size() > 2) evict_segment();
}

bool DetailWriter::evict_segment() {
  if (segments_.empty()) return false;
  // Evict the segment whose neighbours are closest, so that the rest stay evenly spread. The first and the latest go
  // last.
  std::size_t victim = 0;
  if (segments_.size() > 2) {
    victim = std::ranges::min(std::views::iota(std::size_t{1}, segments_.size() - 1), {},
                              [&](std::size_t i) { return segments_[i + 1].begin_ns - segments_[i - 1].begin_ns; });
  }
  if (segments_.size() == 1) open_segment_.reset();
  std::error_code ignored;
  std::filesystem::remove(segment_path(summary_, segments_[victim].number), ignored);
  segments_.erase(segments_.begin() + static_cast<std::ptrdiff_t>(victim));
  return true;
}

std::int64_t DetailWriter::bytes_on_disk() const {
  return std::ranges::fold_left(segments_ | std::views::transform(&Segment::bytes), 0, std::plus{});
}

bool DetailReader::read_block(const Block& block, const Uses& use) {
  const BlockKind kind = block.label.kind;
  if (kind != BlockKind::detail && kind != BlockKind::slices) return true;
  return with_payload(block, [&](std::string_view payload) {
    if (kind == BlockKind::detail) {
      std::ranges::for_each(decode_detail(payload, names_), use.events);
    } else if (use.slice) {
      std::ranges::for_each(decode_slices(payload, names_), use.slice);
    }
  });
}

void DetailReader::read(const Uses& use) {
  const auto meet_gap = [&] {
    has_gap_ = true;
    use.gap();
  };
  for (const auto& segment : segments_of(summary_)) {
    const int number = segment_number(segment);
    const auto file = number >= segment_ ? open_segment(segment) : std::nullopt;
    if (!file) continue;
    if (number > segment_ + 1) meet_gap();
    if (number != std::exchange(segment_, number)) blocks_read_ = 0;
    for (const auto& blocks = file->scan().blocks; blocks_read_ < blocks.size(); ++blocks_read_) {
      if (!read_block(blocks[blocks_read_], use)) meet_gap();
    }
  }
}

void read_stacks(const std::filesystem::path& summary, const std::function<void(const StackSample&)>& use) {
  for (const auto& segment : segments_of(summary)) {
    const auto file = open_segment(segment);
    if (!file) continue;
    for (const Block& block : file->scan().blocks) {
      if (block.label.kind == BlockKind::stacks)
        with_payload(block, [&](std::string_view payload) { std::ranges::for_each(decode_stacks(payload), use); });
    }
  }
}

}  // namespace stallwatch
