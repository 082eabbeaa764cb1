#include "store/index.hpp"

#include <format>

#include "base/error.hpp"
#include "store/layout.hpp"
#include "store/summary_blocks.hpp"
#include "store/summary_writer.hpp"

namespace stallwatch {
namespace {

struct CurveName {
  std::string name;
  std::int64_t rank = kNoRank;
};

struct Bookmark {
  std::int64_t offset = 0;
  std::string bytes_before;
  std::int64_t damaged_blocks = 0;
};

std::string bytes_before(const Descriptor& file, std::size_t offset) {
  const std::size_t size = std::min<std::size_t>(offset, 256);
  return file.read_at(offset - size, size);
}

}  // namespace

template <>
struct Schema<CurveName> {
  static constexpr int id = 31;
  static constexpr std::tuple columns{&CurveName::name, &CurveName::rank};
};

template <>
struct Schema<Bucket> {
  using R = Bucket;
  static constexpr int id = 32;
  static constexpr std::tuple columns{&R::first_step, &R::last_step, &R::finite, &R::nonfinite,
                                      &R::min,        &R::max,       &R::mean};
};

template <>
struct Schema<Bookmark> {
  static constexpr int id = 33;
  static constexpr std::tuple columns{&Bookmark::offset, &Bookmark::bytes_before, &Bookmark::damaged_blocks};
};

std::optional<FollowedSummary::State> read_index(const std::filesystem::path& summary, const Descriptor& file) {
  if (access(index_path(summary).c_str(), R_OK) != 0) return std::nullopt;
  try {
    const BlockFile index(index_path(summary));
    FollowedSummary::State state;
    Bookmark bookmark;
    for (const Block& block : index.scan().blocks) {
      bool is_usable = add_facts(state.run, block);
      if (auto interval = is_an_interval(block) && block.label.level == 0 ? read_interval(block) : std::nullopt) {
        state.run.recorded_ns = interval->end_ns;
        state.run.intervals.push_back(std::move(*interval));
      } else if (block.label.kind == BlockKind::curve) {
        is_usable = with_tables(block, [&](const Tables& tables) {
          const auto [name, rank] = tables.only_row<CurveName>();
          Curve& curve = state.curves[{name, rank}];
          for (const Bucket& bucket : tables.rows<Bucket>()) curve.add(bucket);
        });
      } else if (block.label.kind == BlockKind::bookmark) {
        is_usable = with_tables(block, [&](const Tables& tables) { bookmark = tables.only_row<Bookmark>(); });
      }
      if (!is_usable) return std::nullopt;
    }
    const auto offset = static_cast<std::size_t>(bookmark.offset);
    if (!index.scan().damage.empty() || bookmark.offset <= 0 || bytes_before(file, offset) != bookmark.bytes_before)
      return std::nullopt;
    for (Tail* tail : {&state.figures, &state.points}) tail->offset = tail->scanned_to = offset;
    state.run.damaged_blocks = bookmark.damaged_blocks;
    return state;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_index(const std::filesystem::path& summary, const Descriptor& file, const FollowedSummary::State& state) {
  const auto draft = draft_path(summary);
  std::error_code ignored;
  try {
    const Run& run = state.run;
    SummaryWriter figures(draft);
    figures.write(run.start);
    figures.write(run.notes);
    figures.write(run.inference);
    for (const Totals& interval : run.intervals) figures.write(interval);
    if (run.ending) figures.write(*run.ending, run.last_events);
    BlockWriter rest(draft);
    for (const auto& [key, curve] : state.curves) {
      CellWriter payload;
      put_table(payload, std::vector{std::make_from_tuple<CurveName>(key)});
      put_table(payload, curve.buckets());
      rest.append({.kind = BlockKind::curve}, payload.bytes());
    }
    CellWriter payload;
    put_table(payload, std::vector{Bookmark{.offset = static_cast<std::int64_t>(state.points.offset),
                                            .bytes_before = bytes_before(file, state.points.offset),
                                            .damaged_blocks = run.damaged_blocks}});
    rest.append({.kind = BlockKind::bookmark}, payload.bytes());
    std::filesystem::rename(draft, index_path(summary), ignored);
  } catch (const Error&) {
    std::filesystem::remove(draft, ignored);
  }
}

}  // namespace stallwatch
