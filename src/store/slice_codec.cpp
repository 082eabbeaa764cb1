#include "store/slice_codec.hpp"

#include <utility>

#include "store/name_table.hpp"

namespace stallwatch {
namespace {

struct SliceRow {
  Nanos delay_ns = 0;  // This is the time since the previous row began.
  Nanos duration_ns = 0;
  std::int64_t name = 0;
  std::int64_t pid = 0;
  std::int64_t device = 0;
  std::int64_t stream = 0;
  Work work{};
};

}  // namespace

template <>
struct Schema<SliceRow> {
  using R = SliceRow;
  static constexpr int id = 26;
  static constexpr std::tuple columns{&R::delay_ns, &R::duration_ns, &R::name, &R::pid,
                                      &R::device,   &R::stream,      &R::work};
};

BlockLabel SliceEncoder::label() const {
  return {.kind = BlockKind::slices, .begin_ns = slices_.front().begin, .end_ns = slices_.back().end};
}

std::string SliceEncoder::finish() {
  std::vector<std::uint8_t> names_used(Names::kLimit);
  std::vector<SliceRow> rows;
  rows.reserve(slices_.size());
  for (Nanos previous = 0; const Slice& slice : std::exchange(slices_, {})) {
    names_used[slice.name] = 1;
    rows.push_back({.delay_ns = slice.begin - std::exchange(previous, slice.begin),
                    .duration_ns = slice.end - slice.begin,
                    .name = slice.name,
                    .pid = slice.pid,
                    .device = slice.device,
                    .stream = slice.stream,
                    .work = slice.work});
  }
  CellWriter payload;
  put_names(payload, names_, names_used);
  put_table(payload, rows);
  return payload.take();
}

std::vector<Slice> decode_slices(std::string_view payload, Names& names) {
  const Tables tables(payload);
  auto name_ids = read_names(tables, names);
  std::vector<Slice> slices;
  for (std::uint64_t begin = 0; const SliceRow& row : tables.rows<SliceRow>()) {
    begin += static_cast<std::uint64_t>(row.delay_ns);
    slices.push_back({.begin = static_cast<Nanos>(begin),
                      .end = static_cast<Nanos>(begin + static_cast<std::uint64_t>(row.duration_ns)),
                      .name = name_ids[row.name],
                      .pid = static_cast<std::int32_t>(row.pid),
                      .device = static_cast<std::int32_t>(row.device),
                      .stream = static_cast<std::uint32_t>(row.stream),
                      .work = row.work});
  }
  return slices;
}

}  // namespace stallwatch
