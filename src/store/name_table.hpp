// The table of names that a block's events refer to. Each block has its own, so that it can be read alone.
#pragma once

#include <unordered_map>

#include "store/table.hpp"
#include "timeline/names.hpp"

namespace stallwatch {

struct NameRow {
  std::int64_t id = 0;
  std::string text;
  std::string domain;
};

template <>
struct Schema<NameRow> {
  static constexpr int id = 12;
  static constexpr std::tuple columns{&NameRow::id, &NameRow::text, &NameRow::domain};
};

// Writes the names whose entry in `used` is not 0.
inline void put_names(CellWriter& payload, const Names& names, const std::vector<std::uint8_t>& used) {
  std::vector<NameRow> rows;
  for (NameId id = 1; id < used.size(); ++id) {
    if (used[id] != 0) rows.push_back({.id = id, .text = names[id], .domain = names.domain(id)});
  }
  put_table(payload, rows);
}

// Returns the map from the block's ids to those in `names`.
inline std::unordered_map<std::int64_t, NameId> read_names(const Tables& tables, Names& names) {
  std::unordered_map<std::int64_t, NameId> ids;
  for (const NameRow& row : tables.rows<NameRow>()) ids[row.id] = names.intern(row.text, row.domain);
  return ids;
}

}  // namespace stallwatch
