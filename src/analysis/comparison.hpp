// Compares the speed of two runs on the same work, and decides whether a slowdown fails a CI job.
// It holds data only; view/comparison.hpp writes the sentences.
#pragma once

#include <cstdint>

#include "analysis/report.hpp"

namespace stallwatch {

// A run and its report. Both must outlive this.
struct ReportedRun {
  const Run& run;
  const Report& report;
};

// The second run's speed over the first's, with a 99% interval.
struct SpeedRatio {
  double value = 1;
  double low = 1;
  double high = 1;

  [[nodiscard]] bool is_beyond_noise() const { return low > 1 || high < 1; }
  [[nodiscard]] double slower_pct() const { return 100 * (1 - value); }
};

// Why two runs are compared by wall time and not by a rate.
enum class Fallback : std::uint8_t {
  no_rate,         // A run counted nothing.
  other_unit,      // One counts steps and the other items.
  other_size,      // Their steps or items may hold different amounts of work.
  dropped_events,  // A run's counts are too low.
};

struct Difference {
  std::string kind;  // It is setting, version, commit, command or machine.
  std::string name;
  std::optional<std::string> before;
  std::optional<std::string> after;
};

// The time of one phase in a mean step.
struct PhaseChange {
  std::string phase;
  double before_ms = 0;
  double after_ms = 0;
};

// The time of one module or operator in a mean step. It is 0 in a run that lacks it.
struct ProfileChange {
  std::string name;
  double before_ms = 0;
  double after_ms = 0;
};

// How far a run got.
enum class Completion : std::uint8_t {
  whole,    // The job was recorded from its start to a clean exit.
  partial,  // It is still running, was stopped by the user or a cap, is a server, or was watched or imported.
  failed,   // It crashed, hung, was stopped by a guard rule, or its end is unknown.
};

struct ComparedRun {
  RunSummary summary;
  Finding verdict;
  Completion completion{};
  double per_s = 0;  // This is in the comparison's unit.
  std::optional<Throughput> throughput;
  Figure waiting_p50_ms;  // This and the next are of a server's requests.
  Figure service_p50_ms;
};

struct Comparison {
  std::string unit;                  // It is token, sample, row, step, item, or run for wall time.
  std::optional<Fallback> fallback;  // It is set if the unit is run.
  ComparedRun before;
  ComparedRun after;
  SpeedRatio speedup;  // This is by the unit.
  // This compares start to exit for the same amount of work, so it sees a slower start-up, a final save or a stall.
  std::optional<SpeedRatio> whole_run;
  // This compares the time to serve a request, since a server's rate may only be its clients'.
  std::optional<SpeedRatio> service;
  std::vector<Difference> differences;
  std::vector<PhaseChange> phases;
  // These are empty unless both runs have a profile. The largest change comes first.
  std::vector<ProfileChange> modules;
  std::vector<ProfileChange> operators;
  std::optional<Prediction> prediction;  // It uses no measurement of the second run.
};

// Throws bad_input only if the runs have neither a rate nor a wall time in common.
Comparison compare_runs(ReportedRun before, ReportedRun after);

// The settings that differ, spelled as `whatif` takes them. No speed of the second run is read.
std::vector<std::string> infer_changes(const Report& before, const Report& after);

// The answer to --fail-if-slower.
struct Gate {
  enum class Result : std::uint8_t {
    passed,
    within_noise,  // It is slower than allowed, by an amount that noise explains. This passes.
    slower,
    too_noisy,   // It is so much slower that it fails although the interval reaches 1.
    failed,      // The second run did.
    incomplete,  // Only wall times could be compared, and one of them is not of a whole job.
  };
  enum class Measure : std::uint8_t { speedup, whole_run, service };

  Result result = Result::passed;
  Measure measure = Measure::speedup;  // This measure decided the result.
  SpeedRatio ratio;
  double allowed_pct = 0;

  [[nodiscard]] bool passes() const { return result == Result::passed || result == Result::within_noise; }
};

Gate check_gate(const Comparison& comparison, double allowed_pct);

}  // namespace stallwatch
