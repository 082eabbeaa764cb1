#include "store/trace_file.hpp"

#include <ranges>

#include "base/error.hpp"
#include "store/layout.hpp"
#include "store/name_table.hpp"
#include "store/summary_blocks.hpp"

namespace stallwatch {
namespace {

// One row holds a scope, a call or a device's work. The table's id says which.
template <int Id>
struct TracedRow {
  Nanos delay_ns = 0;  // This is the time since the previous row began.
  Nanos duration_ns = 0;
  std::int64_t name = 0;
  std::int64_t kind = 0;   // A ScopeKind, a Work or a Phase.
  std::int64_t place = 0;  // A thread or a stream.
  std::int64_t link = 0;   // A sequence number or a correlation.
  std::int64_t size = 0;   // The number of a scope's inputs, or a copy's bytes.
  std::int64_t device = 0;
};
using ScopeRow = TracedRow<37>;
using CallRow = TracedRow<38>;
using WorkRow = TracedRow<39>;
using PhaseRow = TracedRow<40>;

struct InputsRow {
  std::string text;
};

struct TraceEnd {
  std::int64_t loop_thread = 0;
  std::vector<Nanos> step_edges;
};

}  // namespace

template <>
struct Schema<ProfileFacts> {
  using R = ProfileFacts;
  static constexpr int id = 34;
  static constexpr std::tuple columns{&R::source, &R::rank,      &R::device,        &R::at_ns,
                                      &R::steps,  &R::length_ns, &R::has_all_flops, &R::pageable_upload_ns};
};

template <>
struct Schema<ModuleFacts> {
  using R = ModuleFacts;
  static constexpr int id = 35;
  static constexpr std::tuple columns{&R::name, &R::type, &R::parent, &R::calls};
};

template <>
struct Schema<OperatorTotals> {
  using R = OperatorTotals;
  static constexpr int id = 36;
  static constexpr std::tuple columns{&R::module,  &R::name,        &R::part,     &R::precision, &R::count,
                                      &R::host_ns, &R::device_ns,   &R::launches, &R::flops,     &R::recomputed_flops,
                                      &R::bytes,   &R::communicates};
};

template <int Id>
struct Schema<TracedRow<Id>> {
  using R = TracedRow<Id>;
  static constexpr int id = Id;
  static constexpr std::tuple columns{&R::delay_ns, &R::duration_ns, &R::name, &R::kind,
                                      &R::place,    &R::link,        &R::size, &R::device};
};

template <>
struct Schema<InputsRow> {
  static constexpr int id = 41;
  static constexpr std::tuple columns{&InputsRow::text};
};

template <>
struct Schema<TraceEnd> {
  static constexpr int id = 42;
  static constexpr std::tuple columns{&TraceEnd::loop_thread, &TraceEnd::step_edges};
};

namespace {

namespace fs = std::filesystem;

// These rows have their start in `delay_ns`.
ScopeRow row_of(const HostScope& scope) {
  return {scope.begin,  scope.end - scope.begin, scope.name,  std::to_underlying(scope.kind),
          scope.thread, scope.sequence,          scope.inputs};
}
CallRow row_of(const CallRecord& call) {
  return {call.begin, call.end - call.begin, call.name, 0, call.thread, call.correlation};
}
WorkRow row_of(const WorkRecord& work) {
  return {work.begin,  work.end - work.begin, work.name,  std::to_underlying(work.work),
          work.stream, work.correlation,      work.bytes, work.device};
}
PhaseRow row_of(const PhaseStart& start) { return {.delay_ns = start.time, .kind = std::to_underlying(start.phase)}; }
InputsRow row_of(const std::string& inputs) { return {inputs}; }

void append_rows(BlockWriter& file, const auto& items, std::vector<std::uint8_t>& names_used) {
  constexpr std::ptrdiff_t kRowsInBlock = 1 << 15;
  for (const auto some : items | std::views::chunk(kRowsInBlock)) {
    std::vector<decltype(row_of(items.front()))> rows;
    rows.reserve(some.size());
    for ([[maybe_unused]] Nanos previous = 0; const auto& item : some) {
      auto& row = rows.emplace_back(row_of(item));
      if constexpr (requires { row.name; }) {
        names_used[static_cast<std::size_t>(row.name)] = 1;
        row.delay_ns -= std::exchange(previous, row.delay_ns);
      }
    }
    CellWriter payload;
    put_table(payload, rows);
    file.append({.kind = BlockKind::trace_events}, payload.bytes());
  }
}

// Calls `use` with each row's start and end. Throws Malformed for times that no trace has.
template <class Row>
void read_rows(const Tables& tables, const auto& use) {
  constexpr Nanos kLatest = INT64_MAX / 8;
  for (Nanos begin = 0; const Row& row : tables.rows<Row>()) {
    if (row.delay_ns < -kLatest || row.delay_ns > kLatest) throw Malformed();
    begin += row.delay_ns;
    if (begin < -kLatest || begin > kLatest || row.duration_ns < 0 || row.duration_ns > kLatest) throw Malformed();
    use(row, begin, begin + row.duration_ns);
  }
}

void add_trace_events(Trace& trace, const Tables& tables, std::unordered_map<std::int64_t, NameId>& ids) {
  read_rows<ScopeRow>(tables, [&](const ScopeRow& row, Nanos begin, Nanos end) {
    trace.scopes.push_back({begin, end, ids[row.name], static_cast<std::int32_t>(row.place),
                            static_cast<ScopeKind>(row.kind), static_cast<std::uint32_t>(row.size),
                            static_cast<std::int32_t>(row.link)});
  });
  read_rows<CallRow>(tables, [&](const CallRow& row, Nanos begin, Nanos end) {
    trace.calls.push_back(
        {begin, end, ids[row.name], static_cast<std::uint32_t>(row.link), static_cast<std::int32_t>(row.place)});
  });
  read_rows<WorkRow>(tables, [&](const WorkRow& row, Nanos begin, Nanos end) {
    trace.work.push_back({begin, end, row.size, ids[row.name], static_cast<std::uint32_t>(row.link),
                          static_cast<std::uint32_t>(row.place), static_cast<std::int16_t>(row.device),
                          static_cast<Work>(row.kind)});
  });
  read_rows<PhaseRow>(tables, [&](const PhaseRow& row, Nanos begin, Nanos) {
    if (row.kind >= 0 && std::cmp_less(row.kind, kPhases))
      trace.phases.push_back({begin, static_cast<Phase>(row.kind)});
  });
  for (InputsRow& row : tables.rows<InputsRow>()) trace.inputs.push_back(std::move(row.text));
}

std::optional<Profile> read_sums(const fs::path& file) {
  try {
    const auto payload = read_first_payload(file, BlockKind::profile);
    if (!payload) return std::nullopt;
    const Tables tables(*payload);
    Profile profile{tables.only_row<ProfileFacts>(), tables.rows<ModuleFacts>(), tables.rows<OperatorTotals>()};
    for (std::int64_t number = 0; const ModuleFacts& module : profile.modules) {
      if (module.parent < kNoModule || module.parent >= number++) return std::nullopt;
    }
    for (const OperatorTotals& row : profile.operators) {
      if (row.module < kNoModule || row.module >= std::ssize(profile.modules) || row.part > StepPart::other)
        return std::nullopt;
    }
    return profile;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::pair<fs::path, std::optional<Profile>> choose_trace(const fs::path& summary) {
  std::pair<fs::path, std::optional<Profile>> chosen;
  for (const fs::path& file : traces_of(summary) | std::views::reverse) {
    auto profile = read_sums(file);
    if (profile && profile->facts.source != TraceSource::kernels) return {file, std::move(profile)};
    if (!chosen.second) chosen = {file, std::move(profile)};
  }
  return chosen;
}

}  // namespace

void store_trace(const fs::path& summary, const ProfileFacts& facts, Trace& trace, const Names& names) {
  const Profile profile = sum_profile(facts, trace, names);
  const auto earlier = traces_of(summary);
  const fs::path path = trace_path(summary, earlier.empty() ? 0 : segment_number(earlier.back()) + 1);
  const fs::path draft = draft_path(path);
  std::error_code ignored;
  try {
    BlockWriter file(draft);
    CellWriter sums;
    put_table(sums, std::vector{profile.facts});
    put_table(sums, profile.modules);
    put_table(sums, profile.operators);
    file.append({.kind = BlockKind::profile}, sums.bytes());
    std::vector<std::uint8_t> names_used(Names::kLimit);
    trace.for_each_list([&](const auto& events) { append_rows(file, events, names_used); });
    append_rows(file, trace.phases, names_used);
    append_rows(file, trace.inputs, names_used);
    CellWriter end;
    put_names(end, names, names_used);
    put_table(end, std::vector{TraceEnd{trace.loop_thread, trace.step_edges}});
    file.append({.kind = BlockKind::trace_end}, end.bytes());
    if (std::rename(draft.c_str(), path.c_str()) != 0) throw system_failure("cannot write " + path.string());
  } catch (const Error&) {
    fs::remove(draft, ignored);
    throw;
  }
  for (const fs::path& file : facts.source == TraceSource::kernels ? earlier : std::vector<fs::path>()) {
    if (const auto sums = read_sums(file); sums && sums->facts.source == TraceSource::kernels)
      fs::remove(file, ignored);
  }
}

std::optional<Profile> read_profile(const fs::path& summary) { return choose_trace(summary).second; }

std::optional<StepTrace> read_step_trace(const fs::path& summary) {
  const auto [path, profile] = choose_trace(summary);
  if (!profile) return std::nullopt;
  try {
    const BlockFile file(path);
    const auto& blocks = file.scan().blocks;
    if (!file.scan().damage.empty() || blocks.empty() || blocks.back().label.kind != BlockKind::trace_end)
      return std::nullopt;
    StepTrace result{.facts = profile->facts};
    std::unordered_map<std::int64_t, NameId> ids;
    bool is_whole = with_tables(blocks.back(), [&](const Tables& tables) {
      ids = read_names(tables, result.names);
      auto end = tables.only_row<TraceEnd>();
      result.trace.loop_thread = static_cast<std::int32_t>(end.loop_thread);
      result.trace.step_edges = std::move(end.step_edges);
    });
    for (const Block& block : blocks) {
      if (block.label.kind != BlockKind::trace_events) continue;
      is_whole = is_whole && with_tables(block, [&](const Tables& all) { add_trace_events(result.trace, all, ids); });
    }
    const bool is_in_order = std::ranges::is_sorted(result.trace.step_edges) &&
                             std::ranges::is_sorted(result.trace.phases, {}, &PhaseStart::time);
    return is_whole && is_in_order ? std::optional(std::move(result)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stallwatch
