// Counts the padding in a batch of token ids. Each function returns nothing unless its evidence is clear, and reads
// only arrays that are in the host's memory.
#pragma once

#include <algorithm>
#include <optional>

#include "steps/array.hpp"

namespace stallwatch::steps {

struct Padding {
  std::int64_t positions = 0;
  // This part lies in columns that are padding in every row, so padding only to the longest row would remove it.
  std::int64_t trimmable = 0;

  bool operator==(const Padding&) const = default;
};

namespace detail {

// The real tokens of one row: their number, and the columns between which they lie.
struct Row {
  std::int64_t tokens = 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// `read_row` returns nothing for a row that shows the evidence to be false.
std::optional<Padding> sum_rows(const Array& ids, const auto& read_row) {
  Row all{.begin = ids.columns};
  for (std::int64_t index = 0; index < ids.rows; ++index) {
    const std::optional<Row> row = read_row(index);
    if (!row) return std::nullopt;
    if (row->tokens > 0) all = {all.tokens + row->tokens, std::min(all.begin, row->begin), std::max(all.end, row->end)};
  }
  return Padding{.positions = ids.elements - all.tokens,
                 .trimmable = ids.rows * (ids.columns - std::max<std::int64_t>(all.end - all.begin, 0))};
}

// Takes the padding off both ends of a row.
Row trim_row(std::int64_t columns, const auto& is_padding) {
  Row row{.end = columns};
  while (row.end > 0 && is_padding(row.end - 1)) --row.end;
  while (row.begin < row.end && is_padding(row.begin)) ++row.begin;
  row.tokens = row.end - row.begin;
  return row;
}

template <class Element>
std::optional<Padding> count_zeros(const Array& mask) {
  return sum_rows(mask, [&](std::int64_t index) -> std::optional<Row> {
    Row row = trim_row(mask.columns, [&](std::int64_t column) { return mask.at<Element>(index, column) == 0; });
    bool is_negative = false;
    for (std::int64_t column = row.begin; column < row.end; ++column) {
      const auto value = mask.at<Element>(index, column);
      row.tokens -= value == 0 ? 1 : 0;
      is_negative |= value < Element{0};
    }
    // A mask that is added to the attention scores has its zeros at the real tokens.
    return is_negative ? std::nullopt : std::optional(row);
  });
}

inline bool can_be_read_beside(const Array& ids, const Array& other) {
  return other.data != nullptr && other.dimensions == 2 && other.rows == ids.rows && other.columns == ids.columns;
}

}  // namespace detail

// The padding is where an attention mask is 0.
inline std::optional<Padding> padding_by_mask(const Array& ids, const Array& mask) {
  if (!detail::can_be_read_beside(ids, mask)) return std::nullopt;
  switch (mask.type) {
    case ElementType::byte: return detail::count_zeros<std::int8_t>(mask);
    case ElementType::int32: return detail::count_zeros<std::int32_t>(mask);
    case ElementType::int64: return detail::count_zeros<std::int64_t>(mask);
    case ElementType::float32: return detail::count_zeros<float>(mask);
    default: return std::nullopt;
  }
}

// An array with no name counts as a mask if each row is one run of ones, and the ids are all the same outside those
// runs. Segment ids and binary labels fail that test.
inline std::optional<Padding> padding_by_unnamed_mask(const Array& ids, const Array& mask) {
  const bool is_of_bytes = mask.type == ElementType::byte;
  if (ids.data == nullptr || !detail::can_be_read_beside(ids, mask) || !(is_of_bytes || mask.is_integer_matrix()))
    return std::nullopt;
  std::optional<std::int64_t> pad_id;
  return detail::sum_rows(ids, [&](std::int64_t index) -> std::optional<detail::Row> {
    const auto flag = [&](std::int64_t column) -> std::int64_t {
      return is_of_bytes ? mask.at<std::uint8_t>(index, column) : mask.integer_at(index, column);
    };
    const detail::Row row = detail::trim_row(ids.columns, [&](std::int64_t column) { return flag(column) == 0; });
    for (std::int64_t column = 0; column < ids.columns; ++column) {
      const bool is_token = column >= row.begin && column < row.end;
      if (!is_token && !pad_id) pad_id = ids.integer_at(index, column);
      if (is_token ? flag(column) != 1 : ids.integer_at(index, column) != pad_id) return std::nullopt;
    }
    return row.tokens > 0 ? std::optional(row) : std::nullopt;
  });
}

// The padding is the runs of the model's own padding id at the ends of each row. Inside a row that id may be a
// separator.
inline std::optional<Padding> padding_by_id(const Array& ids, std::int64_t pad_id) {
  if (ids.data == nullptr) return std::nullopt;
  return detail::sum_rows(ids, [&](std::int64_t index) {
    return std::optional(
        detail::trim_row(ids.columns, [&](std::int64_t column) { return ids.integer_at(index, column) == pad_id; }));
  });
}

// The padding is a run of one id at the end of a row whose labels the loss ignores. A single such position proves
// nothing, since shifted labels end in one.
inline std::optional<Padding> padding_by_labels(const Array& ids, const Array& labels) {
  constexpr std::int64_t kIgnoredLabel = -100;
  if (ids.data == nullptr || !detail::can_be_read_beside(ids, labels) || !labels.is_integer_matrix())
    return std::nullopt;
  const std::optional<Padding> padding = detail::sum_rows(ids, [&](std::int64_t index) {
    std::int64_t end = ids.columns;
    while (end > 0 && labels.integer_at(index, end - 1) == kIgnoredLabel &&
           ids.integer_at(index, end - 1) == ids.integer_at(index, ids.columns - 1)) {
      --end;
    }
    if (end == ids.columns - 1) ++end;
    return std::optional(detail::Row{.tokens = end, .end = end});
  });
  return padding->positions > 0 ? padding : std::nullopt;
}

}  // namespace stallwatch::steps
