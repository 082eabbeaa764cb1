// A run as the analysis sees it, whatever it was read from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/frame.hpp"
#include "timeline/inference.hpp"
#include "timeline/machine.hpp"
#include "timeline/totals.hpp"

namespace stallwatch {

enum class Source : std::uint8_t { run, watch, trace, bench, log };

struct RunStart {
  std::string name;
  std::vector<std::string> command;
  std::string host;
  std::int64_t started_at_unix_ns = 0;
  std::optional<double> usd_per_hour;
  std::optional<std::int64_t> total_steps;  // as the user gave it
  Source source{};
  std::optional<std::int64_t> imported_at_unix_ns;
  std::string folder;                // that `run` started the job in; empty if it did not start it
  std::vector<std::string> options;  // of `run`, to start it again
  std::int64_t is_untimed = 0;       // 1 for logs that do not say when
  std::int64_t attempt = 0;          // how often the job had been requeued
};

struct RunEnding {
  Nanos wall_ns = 0;
  std::optional<std::int64_t> exit_code;
  std::optional<std::int64_t> signal;
  std::string stop_reason;                   // empty unless stallwatch ended the job
  std::optional<std::int64_t> detail_bytes;  // left on disk; not known if the recorder did not finish
  std::int64_t is_cut = 0;                   // 1 if an imported file could not be read to its end
};

struct Note {
  Nanos time_ns = 0;
  NoteKind kind{};
  std::string text;
};

inline constexpr Nanos kNoTime = -1;

struct MetricPoint {
  std::string name;
  Nanos time_ns = 0;  // kNoTime if an imported log does not say
  std::int64_t step = 0;
  double value = 0;
  std::int64_t rank = kNoRank;
};

MetricTotals totals_of(const MetricPoint& point);

struct StackSample {
  Nanos time_ns = 0;
  ThreadId thread;
  std::string stage;
  Nanos weight_ns = 0;  // the working time that it stands for; 0 if it only shows where the thread is
  Stack stack;          // empty: the thread has ended
  std::int64_t rank = kNoRank;
};

// The latest thing that a stage did.
struct LastEvent {
  std::string stage;
  Nanos time_ns = 0;
  Kind kind{};
  std::int64_t arg = 0;
  std::int64_t channel = 0;
  std::string name;    // of the span or call
  std::string inside;  // the innermost one still open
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
  Nanos recorded_ns = 0;          // where the record ends
  bool is_excerpt = false;        // `intervals` is only the part that was asked for
  std::vector<Totals> intervals;  // in order
  std::vector<Note> notes;
  Inference inference;
  std::vector<LastEvent> last_events;
  std::int64_t damaged_blocks = 0;
  std::vector<std::string> missing;  // what damage took, in words
};

inline bool has_a_recorder(const Run& run) {
  return run.start.source == Source::run || run.start.source == Source::watch;
}

}  // namespace stallwatch
