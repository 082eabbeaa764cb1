#include "store/detail_source.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <ranges>

#include "base/error.hpp"
#include "store/block.hpp"
#include "store/cells.hpp"
#include "store/detail_codec.hpp"
#include "store/layout.hpp"
#include "store/stack_codec.hpp"
#include "store/trace_file.hpp"

namespace stallwatch {
namespace {

using Files = std::vector<std::shared_ptr<const BlockFile>>;

void add_events(std::map<ThreadId, ThreadEvents>& threads, const ThreadEvents& more, TimeRange range) {
  const auto [entry, is_new] = threads.try_emplace(more.thread.id, more.thread);
  auto& [label, events] = entry->second;
  for (const Event& event : more.events) {
    if (event.time >= range.from && event.time < range.to) {
      events.push_back(event);
    } else if (event.time < range.from && (event.kind == Kind::stage || event.kind == Kind::task_begin)) {
      label.stage = event.subject;
      label.role = event.kind == Kind::stage ? static_cast<Role>(event.arg) : Role::replica;
    }
  }
}

Detail read(const Files& files, TimeRange range) {
  Detail detail;
  std::map<ThreadId, ThreadEvents> threads;
  for (const auto& file : files) {
    for (const Block& block : file->scan().blocks) {
      const auto [kind, level, begin, end] = block.label;
      if (end < range.from || begin >= range.to || (kind != BlockKind::detail && kind != BlockKind::stacks)) continue;
      try {
        const std::string payload = block.payload().value_or("");
        if (kind == BlockKind::stacks) {
          std::ranges::move(decode_stacks(payload), std::back_inserter(detail.stacks));
          continue;
        }
        for (const ThreadEvents& stretch : decode_detail(payload, detail.names)) add_events(threads, stretch, range);
      } catch (const Malformed&) {
        continue;  // The replay's check against the totals will reveal what is missing.
      }
    }
  }
  std::ranges::move(threads | std::views::values, std::back_inserter(detail.threads));
  return detail;
}

}  // namespace

DetailSource open_detail(const std::filesystem::path& summary) {
  DetailSource source;
  Files files;
  int expected = -1;
  for (const auto& segment : segments_of(summary)) {
    try {
      files.push_back(std::make_shared<const BlockFile>(segment));
    } catch (const Error&) {
      continue;  // The segment was evicted after it was listed. read_run reports any other loss.
    }
    const Scan& scan = files.back()->scan();
    // An unfinished last block does not invalidate the blocks before it.
    if (!scan.damage.empty() && scan.damage.front().end != files.back()->size()) continue;
    for (const Block& block : scan.blocks) {
      if (block.label.kind != BlockKind::detail) continue;
      // After a gap, a block may begin with old events of a few threads and lack the others'.
      if (segment_number(segment) != expected)
        source.covered.push_back({.from = segment_number(segment) == 0 ? 0 : block.label.end_ns, .to = 0});
      source.covered.back().to = std::max(source.covered.back().to, block.label.end_ns);
      expected = segment_number(segment);
    }
    if (expected == segment_number(segment) && scan.damage.empty()) ++expected;
  }
  source.read = [files = std::move(files)](TimeRange range) { return read(files, range); };
  source.read_step_trace = [summary] { return read_step_trace(summary); };
  return source;
}

}  // namespace stallwatch
