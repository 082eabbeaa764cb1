#include "store/detail_store.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "store/cells.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

constexpr std::int64_t kSegmentsInBudget = 64;

void read_segment(const BlockFile& file, Names& names, const std::function<void(const ThreadEvents&)>& use) {
  for (const Block& block : file.scan().blocks) {
    const auto payload = block.label.kind == BlockKind::detail ? block.payload() : std::nullopt;
    if (!payload) continue;
    try {
      for (const ThreadEvents& thread : decode_detail(*payload, names)) use(thread);
    } catch (const Malformed&) {
      continue;
    }
  }
}

}  // namespace

void DetailWriter::flush() {
  if (encoder_.events() == 0) return;
  const BlockLabel label{.kind = BlockKind::detail, .begin_ns = encoder_.begin_ns(), .end_ns = encoder_.end_ns()};
  const std::string payload = encoder_.finish();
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
  for (const auto& segment : segments_of(summary)) {
    std::optional<BlockFile> file;
    try {
      file.emplace(segment);
    } catch (const Error&) {
      continue;  // thinned away since it was listed; read_run reports any other loss
    }
    read_segment(*file, names, use);
  }
}

}  // namespace stallwatch
