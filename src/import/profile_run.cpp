#include "import/profile_run.hpp"

#include <algorithm>

#include "events/clock.hpp"

namespace stallwatch {

ProfileRun::ProfileRun(const std::filesystem::path& summary, RunStart start, Names& names)
    : names_(names), summary_(summary), detail_(summary, names) {
  start.imported_at_unix_ns = read_clock(CLOCK_REALTIME);
  summary_.write(start);
}

void ProfileRun::add(const std::string& model, inference::Profile profile, const std::vector<std::string>& gaps) {
  auto& runs = profile.runs;
  std::ranges::stable_sort(runs, {}, &inference::ProfiledRun::begin);
  const Nanos shift = ending_.wall_ns - (runs.empty() ? 0 : runs.front().begin);
  const NameId name = names_.intern(model);
  ++ending_.wall_ns;
  for (const auto& [begin, end, thread] : runs) {
    const ThreadId id{.pid = 1, .tid = static_cast<std::int32_t>(std::clamp<std::int64_t>(thread, 1, INT32_MAX))};
    const std::array events{Event{.time = begin + shift, .kind = Kind::call_begin, .subject = name},
                            Event{.time = end + shift, .kind = Kind::call_end, .subject = name}};
    summarizer_.add(id, events);
    detail_.add({.id = id}, events);
    if (detail_.block_is_full()) detail_.flush();
    ending_.wall_ns = std::max(ending_.wall_ns, end + shift);
  }
  detail_.flush();
  Totals interval = summarizer_.close_interval(ending_.wall_ns);
  interval.job.events = profile.events;
  summary_.write(interval);

  for (NodeFacts& nodes : profile.nodes) nodes.model = model;
  const ModelFacts facts{
      .name = model,
      .in_use = profile.providers(),
      .load_ns = profile.load_ns,
      .first_run_ns = runs.empty() ? std::nullopt : std::optional(runs.front().end - runs.front().begin),
      .profiled_runs = std::ssize(runs)};
  summary_.write(Inference{.models = {facts}, .nodes = std::move(profile.nodes)});
  std::vector<Note> notes;
  notes.reserve(gaps.size());
  for (const std::string& gap : gaps)
    notes.push_back({.time_ns = ending_.wall_ns, .kind = NoteKind::unseen, .text = gap});
  summary_.write(notes);
  if (!profile.fault.empty()) ending_.is_cut = 1;
}

void ProfileRun::finish() {
  ending_.detail_bytes = detail_.bytes_on_disk();
  summary_.write(ending_, {});
}

}  // namespace stallwatch
