#include "analysis/facts/quality.hpp"

#include <array>

#include "analysis/facts/parts.hpp"
#include "analysis/units.hpp"
#include "timeline/frameworks.hpp"

namespace stallwatch {

Quality assess_quality(const Run& run, const Totals& whole) {
  Quality quality{.events = whole.job.events,
                  .dropped_events = whole.job.dropped_events,
                  .unpaired_ranges = whole.job.unpaired_ranges,
                  .damaged_blocks = run.damaged_blocks,
                  .unseen = run.missing};
  if (whole.covered_ns > 0 && has_a_recorder(run)) {
    quality.overhead_pct = 100 * ratio(whole.job.probe_ns + whole.job.recorder_cpu_ns, whole.covered_ns);
    quality.recorder_cpu_s = seconds(whole.job.recorder_cpu_ns);
  }
  if (has_a_recorder(run) && run.ending && run.ending->wall_ns > run.recorded_ns + (kSecond / 4))
    quality.recording_ended_s = seconds(run.recorded_ns);
  for (const Note& note : run.notes) {
    if (note.kind == NoteKind::hook) quality.hooks.push_back(note.text);
    if (note.kind == NoteKind::unseen) quality.unseen.push_back(note.text);
  }
  std::map<std::string_view, Nanos> by_frame;
  for (const LineTotals& row : whole.lines) by_frame[row.known_frame] += row.part != kImports ? row.weight_ns : 0;
  for (const auto& [module, seen] : kFrameworks) {
    if (seen.empty() && 5 * by_frame[module] > whole.covered_ns - time_in_imports(whole)) quality.unfollowed = module;
  }
  return quality;
}

std::vector<Message> collect_messages(const Run& run) {
  constexpr std::array kLevels{"info", "warning", "error", "warning"};
  std::vector<Message> messages;
  for (const Note& note : run.notes) {
    if (note.kind > NoteKind::unseen) continue;
    messages.push_back(
        {.time_s = seconds(note.time_ns), .level = kLevels[static_cast<std::size_t>(note.kind)], .text = note.text});
  }
  return messages;
}

}  // namespace stallwatch
