// Holds the contents of another tool's log, whatever its format, and declares the reader of each format.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch::logs {

struct Point {
  std::int64_t step = 0;
  Nanos time = kNoTime;
  double value = 0;
};

// A series has at most one point for each step, in order. The first `written` are already in the run.
struct Series {
  std::vector<Point> points;
  std::size_t written = 0;
};

struct Log {
  // Replaces that metric's points from this step on.
  void add(std::string_view name, Point point);
  // Removes every metric's points from this step on.
  void forget_from(std::int64_t step);

  std::map<std::string, Series, std::less<>> metrics;
  // These are the GPU samples that are not in the run yet.
  std::map<std::string, GpuTotals> gpus;
  // These tell the user what was skipped or assumed, and how often. The count is 0 where none applies.
  std::map<std::string, std::int64_t> remarks;
  std::optional<std::int64_t> total_steps;
  // This is set if the points have Unix times rather than elapsed times.
  std::optional<Nanos> began_at;
  bool is_timed = false;
  // The steps of a GPU log only count its samples.
  bool is_of_gpus = false;
  bool counts_epochs = false;
  // Points that are already in the run have changed, so the run must be rewritten.
  bool is_revised = true;
};

// Reads one file into a Log, a piece at a time. Throws bad_input with a message that continues the file's name.
class Reader {
 public:
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  virtual ~Reader() = default;

  // Returns how many bytes it used. Unless `is_last` is set, the rest are passed again, followed by more.
  virtual std::size_t take(std::string_view bytes, bool is_last) = 0;
};

// A reader throws this when it finds that epochs cannot serve as steps. The file is then read again, counting rows.
struct EpochsRepeat {};

inline constexpr std::size_t kLongestRecord = 16 << 20;
inline constexpr const char* kNoLogFields = "has no step, epoch or loss field; rename its step field to `step`";

bool begins_an_event_file(std::string_view head);
std::unique_ptr<Reader> read_event_file(Log& log);
std::unique_ptr<Reader> read_json_lines(Log& log, bool counts_rows);
// This reader needs the whole file in one piece.
std::unique_ptr<Reader> read_json_document(Log& log, bool counts_rows);
// Returns null if `head`, the start of the file, has no header that a log would have.
std::unique_ptr<Reader> read_table(Log& log, std::string_view head, bool counts_rows);
// Says why `read_table` returned null, in words that continue the file's name.
std::string explain_unreadable_table(std::string_view head);

}  // namespace stallwatch::logs
