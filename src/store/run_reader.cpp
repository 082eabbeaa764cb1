#include "store/run_reader.hpp"

#include <algorithm>
#include <format>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"
#include "store/schema.hpp"
#include "store/summary_blocks.hpp"
#include "store/trace_file.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

void note_damage(Run& run, const fs::path& path, const BlockFile& file) {
  const std::string name = path.filename();
  for (const ByteRange& range : file.scan().damage) {
    const bool at_end = range.end == file.size();
    if (at_end && run.live) continue;  // The last block is still being written.
    ++run.damaged_blocks;
    run.missing.push_back(at_end ? std::format("{} is truncated or damaged from byte {}", name, range.begin)
                                 : std::format("{} is damaged in bytes {} to {}", name, range.begin, range.end));
  }
}

void check_detail(Run& run, const fs::path& summary) {
  std::int64_t bytes = 0;
  for (const fs::path& segment : segments_of(summary)) {
    try {
      const BlockFile file(segment);
      bytes += static_cast<std::int64_t>(file.size());
      note_damage(run, segment, file);
    } catch (const Error& error) {
      if (!run.live) run.missing.emplace_back(error.what());  // A live run evicts segments while we read.
    }
  }
  if (const auto written = run.ending ? run.ending->detail_bytes : std::nullopt; written > bytes) {
    run.missing.push_back(
        std::format("{} bytes of detailed events are missing from the run's folder", *written - bytes));
  }
}

// Tiles the range with the coarsest blocks that still divide it into `parts` parts.
void read_intervals(Run& run, std::vector<const Block*> blocks, TimeRange range, std::int64_t parts) {
  const Nanos longest = (std::min(range.to, run.recorded_ns) - range.from) / parts;
  std::ranges::stable_sort(blocks, std::greater{}, [](const Block* block) { return block->label.level; });
  std::map<Nanos, Totals> by_end;
  for (const Block* block : blocks) {
    const auto [kind, level, begin, end] = block->label;
    const Nanos middle = begin + ((end - begin) / 2);
    const bool wanted = level == 0 ? middle >= range.from && middle < range.to
                                   : begin >= range.from && end <= range.to && end - begin <= longest;
    const auto next = by_end.upper_bound(begin);
    if (!wanted || (next != by_end.end() && next->second.begin_ns < end)) continue;
    if (auto interval = read_interval(*block)) {
      by_end.emplace(end, std::move(*interval));
    } else {
      ++run.damaged_blocks;
    }
  }
  for (auto& [end, interval] : by_end) {
    const Nanos expected =
        run.intervals.empty() ? (range.from == 0 ? 0 : interval.begin_ns) : run.intervals.back().end_ns;
    if (interval.begin_ns > expected) {
      run.missing.push_back(std::format("the recording from {} to {} is missing",
                                        format_duration(static_cast<double>(expected) / kSecond),
                                        format_duration(static_cast<double>(interval.begin_ns) / kSecond)));
    }
    run.intervals.push_back(std::move(interval));
  }
}

}  // namespace

Run read_run(const fs::path& summary, TimeRange range, std::int64_t parts) {
  const BlockFile file(summary);
  const Scan& scan = file.scan();
  const bool is_detail = !scan.blocks.empty() && scan.blocks.front().label.kind >= BlockKind::detail;
  if (is_detail) throw bad_input(summary.string() + " holds only detailed events. Pass the run's folder instead");
  if (!scan.version && scan.blocks.empty()) {
    throw bad_input(summary.string() + (summary.extension() == ".summary" ? " has nothing readable left in it"
                                                                          : " is not a stallwatch run"));
  }
  Run run{.live = file.is_live(), .is_excerpt = range != TimeRange{}};
  bool has_start = false;
  std::vector<const Block*> intervals;
  for (const Block& block : scan.blocks) {
    if (block.label.kind != BlockKind::interval) {
      has_start = (add_facts(run, block) && block.label.kind == BlockKind::start) || has_start;
    } else if (is_an_interval(block)) {
      intervals.push_back(&block);
      run.recorded_ns = std::max(run.recorded_ns, block.label.end_ns);
    }
  }
  run.live = run.live && !run.ending;
  read_intervals(run, std::move(intervals), range, parts);
  if (!run.ending && !run.live)
    run.missing.push_back(std::format("everything after {}: the recording has no ending",
                                      format_duration(static_cast<double>(run.recorded_ns) / kSecond)));
  if (!has_start) run.missing.emplace_back("the run's command, start time and price are missing");
  note_damage(run, summary, file);
  check_detail(run, summary);
  run.profile = read_profile(summary);
  return run;
}

std::optional<RunStart> read_start(const fs::path& summary) {
  try {
    const auto payload = read_first_payload(summary, BlockKind::start);
    if (payload) return Tables(*payload).only_row<RunStart>();
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void read_points(const fs::path& summary, const std::function<void(const MetricPoint&)>& use) {
  const BlockFile file(summary);
  for (const Block& block : file.scan().blocks) std::ranges::for_each(points_in(block), std::cref(use));
}

}  // namespace stallwatch
