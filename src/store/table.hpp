// A block's payload is a list of tables, each stored column by column. A reader skips tables and columns that it does
// not know, and leaves missing ones at their defaults.
#pragma once

#include <map>
#include <tuple>

#include "store/cells.hpp"

namespace stallwatch {

// schema.hpp specializes this with an `id` and `columns`, a tuple of member pointers.
template <class Row>
struct Schema;

inline void begin_table(CellWriter& payload, std::uint64_t id, std::size_t rows, std::size_t columns) {
  payload.varint(id);
  payload.varint(rows);
  payload.varint(columns);
}

template <class Row>
void put_table(CellWriter& payload, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  begin_table(payload, Schema<Row>::id, rows.size(), std::tuple_size_v<decltype(Schema<Row>::columns)>);
  CellWriter column;
  const auto put_column = [&](auto member) {
    column.clear();
    for (const Row& row : rows) column.put(row.*member);
    payload.put(std::string_view(column.bytes()));
  };
  std::apply([&](auto... members) { (put_column(members), ...); }, Schema<Row>::columns);
}

class Tables {
 public:
  struct Table {
    std::size_t rows = 0;
    std::vector<std::string_view> columns;
  };

  // Keeps pointers into `payload`. Throws Malformed.
  explicit Tables(std::string_view payload) {
    constexpr std::size_t kMostRows = 1 << 20;
    for (CellReader reader(payload); !reader.done();) {
      Table& table = tables_[reader.varint()] = {};
      table.rows = reader.varint();
      for (std::uint64_t left = reader.varint(); left > 0; --left) table.columns.push_back(reader.sized());
      // A cell takes at least one byte, so a forged row count cannot demand more memory than the payload justifies.
      if (table.columns.empty() || table.rows > std::min(table.columns[0].size(), kMostRows)) throw Malformed();
    }
  }

  [[nodiscard]] const Table* find(std::uint64_t id) const {
    const auto table = tables_.find(id);
    return table == tables_.end() ? nullptr : &table->second;
  }

  template <class Row>
  [[nodiscard]] std::vector<Row> rows() const {
    const Table* table = find(Schema<Row>::id);
    if (table == nullptr) return {};
    std::vector<Row> result(table->rows);
    std::size_t next = 0;
    const auto get_column = [&](auto member) {
      if (next == table->columns.size()) return;
      CellReader column(table->columns[next++]);
      for (Row& row : result) column.get(row.*member);
    };
    std::apply([&](auto... members) { (get_column(members), ...); }, Schema<Row>::columns);
    return result;
  }

  template <class Row>
  [[nodiscard]] Row only_row() const {
    auto all = rows<Row>();
    if (all.size() != 1) throw Malformed();
    return std::move(all.front());
  }

 private:
  std::map<std::uint64_t, Table> tables_;
};

}  // namespace stallwatch
