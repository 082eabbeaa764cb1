#include "store/detail_store.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "store/cells.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

constexpr std::int64_t kSegmentsInBudget = 64;

// A segment may have been thinned away since it was listed. read_run reports any other loss.
void read_payloads(const std::filesystem::path& summary, BlockKind kind, const auto& use) {
  for (const auto& segment : segments_of(summary)) {
    std::optional<BlockFile> file;
    try {
      file.emplace(segment);
    } catch (const Error&) {
      continue;
    }
    for (const Block& block : file->scan().blocks) {
      try {
        if (const auto payload = block.label.kind == kind ? block.payload() : std::nullopt) use(*payload);
      } catch (const Malformed&) {
        continue;
      }
    }
  }
}

}  // namespace

void DetailWriter::flush() {
  // Both are taken first, so that neither piles up while the disk refuses.
  std::vector<std::pair<BlockLabel, std::string>> blocks;
  if (encoder_.events() > 0) {
    const BlockLabel label{.kind = BlockKind::detail, .begin_ns = encoder_.begin_ns(), .end_ns = encoder_.end_ns()};
    blocks.emplace_back(label, encoder_.finish());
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
  while (bytes_on_disk() > budget_bytes_ && segments_.size() > 2) remove_a_segment();
}

bool DetailWriter::remove_a_segment() {
  if (segments_.empty()) return false;
  // The one whose neighbours are closest, so that the rest stay evenly spread. The first and the latest go last.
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

void read_detail(const std::filesystem::path& summary, Names& names,
                 const std::function<void(const ThreadEvents&)>& use) {
  read_payloads(summary, BlockKind::detail,
                [&](std::string_view payload) { std::ranges::for_each(decode_detail(payload, names), use); });
}

void read_stacks(const std::filesystem::path& summary, const std::function<void(const StackSample&)>& use) {
  read_payloads(summary, BlockKind::stacks,
                [&](std::string_view payload) { std::ranges::for_each(decode_stacks(payload), use); });
}

}  // namespace stallwatch
