// Writes logs as a run's summary. New points are appended; if written points change, the file is replaced.
#pragma once

#include <span>

#include "import/logs/source.hpp"
#include "store/summary_writer.hpp"

namespace stallwatch::logs {

// Each function throws Error.
class LogRun {
 public:
  LogRun(std::filesystem::path summary, RunStart start) : path_(std::move(summary)), start_(std::move(start)) {}

  // When sources share a metric's name, the first keeps it and the others get their label as a prefix.
  void write(std::span<Source* const> sources);
  void finish(const std::vector<std::string>& remarks);

 private:
  // Training had reached this step at this time.
  struct StepTime {
    std::int64_t step = 0;
    Nanos time = kNoTime;
  };

  void append(std::span<Source* const> sources);
  void add_progress(std::vector<Totals>& parts, const std::vector<StepTime>& step_times, const Log& main_log);
  [[nodiscard]] Nanos time_in_run(const Log& log, const Point& point) const;

  std::filesystem::path path_;
  RunStart start_;
  std::optional<SummaryWriter> summary_;
  std::map<std::string, const Source*> owners_;  // These sources own the names without a prefix.
  std::map<const Source*, Totals> written_gpus_;
  Nanos end_ = 0;
  StepTime written_;
  // The step rate of a log with no times is measured from how fast the log grows.
  std::optional<StepTime> first_growth_;
  std::optional<std::int64_t> last_step_seen_;
  StepTime rate_measured_until_;
};

}  // namespace stallwatch::logs
