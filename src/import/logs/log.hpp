// What one of another tool's logs says, whatever its format.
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

struct Series {
  std::vector<Point> points;  // one for each step, in order
  std::size_t written = 0;
};

struct Log {
  // Replaces that metric's points from this step on.
  void add(std::string_view name, Point point);
  // Of every metric.
  void forget_from(std::int64_t step);

  std::map<std::string, Series, std::less<>> metrics;
  std::map<std::string, GpuTotals> gpus;        // the samples not written yet
  std::map<std::string, std::int64_t> remarks;  // what was left out or assumed, and how often; 0 if it is no count
  std::optional<std::int64_t> total_steps;
  std::optional<Nanos> began_at;  // in Unix time, if that is what its points have
  bool is_timed = false;
  bool is_of_gpus = false;  // so its steps only count samples
  bool counts_epochs = false;
  bool is_revised = true;  // what has been written of it no longer holds
};

// Reads one file into a Log, as its bytes come. Throws bad_input with a message that does not name the file.
class Reader {
 public:
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  virtual ~Reader() = default;

  // Returns how many bytes it has used; the rest come again, with more. After the last, none will.
  virtual std::size_t take(std::string_view bytes, bool is_last) = 0;
};

// Thrown by a reader that finds its epochs to be no steps. The file is then read again, counting rows.
struct EpochsRepeat {};

inline constexpr std::size_t kLongestRecord = 16 << 20;

bool begins_an_event_file(std::string_view head);
std::unique_ptr<Reader> read_event_file(Log& log);
std::unique_ptr<Reader> read_json_lines(Log& log, bool counts_rows);
// It takes the whole file at once.
std::unique_ptr<Reader> read_trainer_state(Log& log);
// Null if `head` has no header that a log would have.
std::unique_ptr<Reader> read_table(Log& log, std::string_view head, bool counts_rows);

}  // namespace stallwatch::logs
