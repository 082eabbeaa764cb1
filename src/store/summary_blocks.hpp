// What each kind of block in a summary says.
#pragma once

#include "store/block.hpp"
#include "store/table.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// False if the block cannot be used.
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

// A start, a log or an ending. False, and counted as damage, if it is one of those and cannot be used.
bool add_facts(Run& run, const Block& block);

std::optional<Totals> read_interval(const Block& block);

// Empty for any other kind of block.
std::vector<MetricPoint> points_in(const Block& block);

}  // namespace stallwatch
