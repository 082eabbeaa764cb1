// Decodes each kind of block in a summary file.
#pragma once

#include "store/block.hpp"
#include "store/table.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// Returns false if the block is unusable.
bool with_tables(const Block& block, const auto& use) {
  const auto payload = block.payload();
  if (!payload) return false;
  try {
    use(Tables(*payload));
    return true;
  } catch (const Malformed&) {
    return false;
  }
}

inline bool is_an_interval(const Block& block) {
  return block.label.kind == BlockKind::interval && block.label.begin_ns >= 0 &&
         block.label.end_ns > block.label.begin_ns;
}

// Adds a start, log or ending block to the run. Returns false, and counts damage, if such a block is unusable.
bool add_facts(Run& run, const Block& block);

std::optional<Totals> read_interval(const Block& block);

// Returns an empty list for any other kind of block.
std::vector<MetricPoint> points_in(const Block& block);

}  // namespace stallwatch
