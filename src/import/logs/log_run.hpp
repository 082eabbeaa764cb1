// Writes logs as a run's summary. New points are appended; if written ones no longer hold, the file is replaced.
#pragma once

#include <span>

#include "import/logs/source.hpp"
#include "store/summary_writer.hpp"

namespace stallwatch::logs {

// Each function throws Error.
class LogRun {
 public:
  LogRun(std::filesystem::path summary, RunStart start) : path_(std::move(summary)), start_(std::move(start)) {}

  // Of metrics with one name, that of the first source keeps it.
  void write(std::span<Source* const> sources);
  void finish(const std::vector<std::string>& remarks);

 private:
  // Where training stood, and when.
  struct Sighting {
    std::int64_t step = 0;
    Nanos time = kNoTime;
  };

  void append(std::span<Source* const> sources);
  void add_progress(std::vector<Totals>& parts, const std::vector<Sighting>& sightings, const Log& lead);
  [[nodiscard]] Nanos time_in_run(const Log& log, const Point& point) const;

  std::filesystem::path path_;
  RunStart start_;
  std::optional<SummaryWriter> summary_;
  std::map<std::string, const Source*> owners_;  // of the plain names
  std::map<const Source*, Totals> written_gpus_;
  Nanos end_ = 0;
  Sighting written_;
  // For a log with no times, its pace is that at which it grows.
  std::optional<Sighting> first_growth_;
  std::optional<std::int64_t> last_step_seen_;
  Sighting paced_;
};

}  // namespace stallwatch::logs
