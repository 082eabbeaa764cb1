// A run as the analysis sees it, whichever source it was read from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/frame.hpp"
#include "timeline/inference.hpp"
#include "timeline/machine.hpp"
#include "timeline/profile/profile.hpp"
#include "timeline/totals.hpp"

namespace stallwatch {

enum class Source : std::uint8_t { run, watch, trace, bench, log };

struct RunStart {
  std::string name;
  std::vector<std::string> command;
  std::string host;
  std::int64_t started_at_unix_ns = 0;
  std::optional<double> usd_per_hour;
  std::optional<std::int64_t> total_steps;  // This is set only if the user gave it.
  Source source{};
  std::optional<std::int64_t> imported_at_unix_ns;
  std::string folder;                // The job's working folder, or empty if `run` did not start it.
  std::vector<std::string> options;  // The options of `run`, for restarting the job.
  std::int64_t is_untimed = 0;       // This is 1 for logs without timestamps.
  std::int64_t attempt = 0;          // How many times the job had been requeued.
};

struct RunEnding {
  Nanos wall_ns = 0;
  std::optional<std::int64_t> exit_code;
  std::optional<std::int64_t> signal;
  std::string stop_reason;                   // This is empty unless stallwatch ended the job.
  std::optional<std::int64_t> detail_bytes;  // The detail left on disk. It is unknown if the recorder did not finish.
  std::int64_t is_cut = 0;                   // This is 1 if an imported file could not be read to its end.
  // This is when the job was last sent SIGINT, SIGTERM or SIGHUP through the launcher or its process group.
  std::optional<Nanos> interrupted_at_ns;
};

struct Note {
  Nanos time_ns = 0;
  NoteKind kind{};
  std::string text;
};

inline constexpr Nanos kNoTime = -1;

struct MetricPoint {
  std::string name;
  Nanos time_ns = 0;  // This is kNoTime if an imported log has no timestamps.
  std::int64_t step = 0;
  double value = 0;
  std::int64_t rank = kNoRank;
};

MetricTotals totals_of(const MetricPoint& point);

struct StackSample {
  Nanos time_ns = 0;
  ThreadId thread;
  std::string stage;
  Nanos weight_ns = 0;  // The working time that the sample represents, or 0 if it only shows where the thread is.
  Stack stack;          // An empty stack means that the thread has ended.
  std::int64_t rank = kNoRank;
};

// A stage's most recent event.
struct LastEvent {
  std::string stage;
  Nanos time_ns = 0;
  Kind kind{};
  std::int64_t arg = 0;
  std::int64_t channel = 0;
  std::string name;    // The name of the span or call.
  std::string inside;  // The innermost span that was still open.
};

struct OtherHost {
  RunStart start;
  Nanos wall_ns = 0;
};

struct Run {
  RunStart start;
  std::vector<OtherHost> other_hosts;
  std::optional<RunEnding> ending;
  std::optional<Machine> machine;
  bool live = false;
  Nanos recorded_ns = 0;          // The time at which the recording ends.
  bool is_excerpt = false;        // If this is set, `intervals` holds only the requested range.
  std::vector<Totals> intervals;  // These are in time order.
  std::vector<Note> notes;
  Inference inference;
  std::optional<Profile> profile;  // This is the latest.
  std::vector<LastEvent> last_events;
  std::int64_t damaged_blocks = 0;
  std::vector<std::string> missing;  // Describes what was lost to damage.
};

inline bool has_a_recorder(const Run& run) {
  return run.start.source == Source::run || run.start.source == Source::watch;
}

}  // namespace stallwatch
