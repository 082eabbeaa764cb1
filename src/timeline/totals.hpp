// What happened in one interval of a run. The totals of neighbouring intervals add up to those of the whole.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "events/event.hpp"
#include "events/phase.hpp"
#include "timeline/device/device_totals.hpp"
#include "timeline/histogram.hpp"
#include "timeline/memory_totals.hpp"
#include "timeline/workload_totals.hpp"

namespace stallwatch {

// Times are summed over the stage's replicas.
struct StageTotals {
  std::string name;
  std::int64_t replicas = 0;  // The most replicas at one moment.
  std::int64_t sampled = 0;   // This is 1 if no hook saw the stage.
  Nanos alive_ns = 0;
  Nanos cpu_ns = 0;
  Nanos run_queue_ns = 0;
  Nanos helper_cpu_ns = 0;
  Nanos helper_run_queue_ns = 0;
  Nanos busiest_ns = 0;  // The CPU and run-queue time of each interval's busiest replica.
  std::array<Nanos, kWaitReasons> wait_ns{};
  std::array<Nanos, kActivities> seen_ns{};
  std::int64_t task_items = 0;
  std::int64_t calls = 0;
  std::int64_t steps = 0;
  std::int64_t background = 0;  // This is 1 if all its threads are daemons.
  std::int64_t on_channel = 0;  // This is 1 once it has put or got an item.
  // Polling is the time from a failed get or put to the next attempt on that channel, with no other event between.
  Nanos polling_input_ns = 0;
  Nanos polling_output_ns = 0;
  Nanos device_wait_ns = 0;  // A thread mostly spends this time spinning.
  // The number of cores that CPU affinity lets its threads use between them.
  std::optional<std::int64_t> allowed_cores;

  [[nodiscard]] Nanos waited(WaitReason reason) const { return wait_ns[static_cast<std::size_t>(reason)]; }
  [[nodiscard]] Nanos seen(Activity activity) const { return seen_ns[static_cast<std::size_t>(activity)]; }
  [[nodiscard]] auto key() const { return std::tie(name); }
  bool operator==(const StageTotals&) const = default;
};

// A channel that was empty and unused throughout has no row.
struct ChannelTotals {
  std::int64_t id = 0;
  std::string name;           // This is empty unless the channel's owner named it.
  std::int64_t capacity = 0;  // 0 means unbounded.
  Nanos begin_ns = 0;
  Nanos end_ns = 0;
  double item_ns = 0;  // The channel's depth, integrated over time.
  Nanos nonempty_ns = 0;

  [[nodiscard]] auto key() const { return std::tie(id); }
  bool operator==(const ChannelTotals&) const = default;
};

// What one stage did to one channel.
struct LinkTotals {
  std::int64_t channel = 0;
  std::string stage;
  std::int64_t puts = 0;
  std::int64_t gets = 0;
  std::int64_t missed_puts = 0;
  std::int64_t missed_gets = 0;

  [[nodiscard]] auto key() const { return std::tie(channel, stage); }
  bool operator==(const LinkTotals&) const = default;
};

// Spans and calls count in the interval in which they end.
struct RangeTotals {
  std::string name;
  std::int64_t is_call = 0;
  std::int64_t count = 0;
  Nanos total_ns = 0;
  Histogram durations;
  Nanos self_ns = 0;  // This excludes the spans nested in it.
  std::string stage;  // The stage in which it last ended.
  std::string domain;
  std::int64_t device = kHost;
  Nanos pool_cpu_ns = 0;  // The CPU time of the threads that serve a call, including between calls.

  void add(Nanos duration) {
    ++count;
    total_ns += duration;
    durations.add(duration);
  }
  [[nodiscard]] auto key() const { return std::tie(name, domain, device); }
  bool operator==(const RangeTotals&) const = default;
};

// A progress bar's loop.
struct LoopTotals {
  std::string name;
  std::string stage;
  std::int64_t iterations = 0;
  Nanos total_ns = 0;
  Histogram durations;
  std::int64_t planned = 0;   // The latest bar's total, or 0 if it is unknown.
  std::int64_t position = 0;  // That bar's position.

  [[nodiscard]] auto key() const { return std::tie(name); }
  bool operator==(const LoopTotals&) const = default;
};

using PhaseValues = std::array<std::int64_t, kPhases>;

// A rank's state at the end of an interval.
struct RankState {
  std::int64_t rank = kNoRank;
  std::optional<std::int64_t> ranks;
  std::int64_t position = 0;
  std::int64_t total_steps = 0;  // This is 0 if unknown.
  double parameters = 0;
  std::optional<Nanos> began_ns;  // The start of its first phase, or empty if only its steps are known.
  Phase phase = Phase::other;
  Nanos moved_at_ns = 0;  // The last time that it stepped, started up, compiled, evaluated or saved.
  Nanos stepped_at_ns = 0;

  bool operator==(const RankState&) const = default;
};

// A warm step counts entirely in the interval in which it ends, together with the pauses before it.
struct RankTotals : RankState {
  PhaseValues phase_ns{};
  std::int64_t steps = 0;
  std::int64_t skipped_steps = 0;
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  Nanos cold_ns = 0;
  PhaseValues warm_ns{};
  std::int64_t warm_steps = 0;  // This includes skipped steps.
  std::int64_t warm_samples = 0;
  std::int64_t warm_tokens = 0;
  Histogram step_durations;  // These exclude evaluations and checkpoints.
  // The warm steps that held an evaluation, checkpoint, recompile or worker start, and where the first and last were.
  PhaseValues pauses{};
  PhaseValues first_pause_at{};
  PhaseValues last_pause_at{};
  // The padding positions in the warm steps, which `warm_tokens` leaves out. It is empty where padding could not be
  // told from tokens, as in runs of release 0.1.0, and `warm_tokens` then includes it.
  std::optional<std::int64_t> warm_padding;
  std::int64_t profiled_steps = 0;  // These do not count as warm.
  // These are the warm steps that came after a profile, and their durations.
  std::int64_t steps_after_profile = 0;
  Nanos after_profile_ns = 0;

  [[nodiscard]] auto key() const { return std::tie(rank); }
  bool operator==(const RankTotals&) const = default;
};

struct MetricTotals {
  std::string name;
  std::int64_t count = 0;
  std::int64_t nonfinite = 0;
  double first = 0;
  double last = 0;
  double min = 0;  // `min` and `max` cover the finite values, and are NaN if there are none.
  double max = 0;
  std::int64_t last_step = 0;
  std::int64_t rank = kNoRank;
  std::optional<std::int64_t> last_finite_step;

  [[nodiscard]] auto key() const { return std::tie(name, rank); }
  bool operator==(const MetricTotals&) const = default;
};

// A stage's stack samples that are attributed to one line. A row with no file holds those outside the user's code.
struct LineTotals {
  std::string stage;
  std::string file;
  std::int64_t line = 0;
  std::string function;
  std::string inside;
  std::int64_t samples = 0;
  Nanos weight_ns = 0;
  std::int64_t rank = kNoRank;
  std::string part;  // The phase, kImports, or else the innermost span.
  // The name of the known library frame that the stack held, such as anomaly detection's. It is empty if it held none.
  std::string known_frame;

  [[nodiscard]] auto key() const { return std::tie(stage, file, line, function, inside, rank, part, known_frame); }
  bool operator==(const LineTotals&) const = default;
};

inline constexpr const char* kImports = "imports";

struct JobTotals {
  std::int64_t events = 0;
  std::int64_t dropped_events = 0;
  std::int64_t steps = 0;
  std::int64_t step_items = 0;
  Nanos probe_ns = 0;  // What our events and hooks cost the job.
  Nanos recorder_cpu_ns = 0;
  std::optional<std::int64_t> cores;  // The number of cores that the job may run on.
  std::optional<std::int64_t> quota_millicores;
  std::optional<std::int64_t> quota_periods;
  std::optional<std::int64_t> throttled_periods;
  std::optional<Nanos> throttled_ns;
  std::optional<std::int64_t> peak_rss_bytes;
  std::optional<std::int64_t> memory_limit_bytes;
  std::optional<std::int64_t> disk_read_bytes;
  std::optional<std::int64_t> disk_written_bytes;
  std::optional<Nanos> idle_core_ns;  // The idle time of the cores that the job may run on.
  std::int64_t unpaired_ranges = 0;
  // The cores that the job was started with, before it narrowed any thread's affinity.
  std::optional<std::int64_t> initial_cores;
  // The file descriptors of the process that is nearest to its limit, and that limit.
  std::optional<std::int64_t> open_files;
  std::optional<std::int64_t> open_file_limit;
  Nanos profiled_ns = 0;  // A profile slowed the job for this long.

  bool operator==(const JobTotals&) const = default;
};

// Each list is sorted by key.
struct Totals {
  Nanos begin_ns = 0;
  Nanos end_ns = 0;
  Nanos covered_ns = 0;  // This is less than the interval's length if part of the recording is missing.
  JobTotals job;
  std::vector<StageTotals> stages;
  std::vector<ChannelTotals> channels;
  std::vector<LinkTotals> links;
  std::vector<RangeTotals> ranges;
  std::vector<MetricTotals> metrics;
  std::vector<LineTotals> lines;
  std::vector<RankTotals> ranks;
  std::vector<LoopTotals> loops;
  std::vector<MemoryTotals> memory;
  std::vector<MemoryPressure> memory_pressure;
  std::vector<RegionTotals> regions;
  std::vector<GpuTotals> gpus;
  std::vector<DeviceTotals> devices;
  std::vector<WorkTotals> work;
  std::vector<GenerationTotals> generation;  // It has at most one row.
  std::vector<MapTotals> maps;
  std::vector<CompileTotals> compiles;

  bool operator==(const Totals&) const = default;
};

// Calls `use` with the member pointer of each list.
void for_each_list(const auto& use) {
  std::apply([&](auto... lists) { (use(lists), ...); },
             std::tuple{&Totals::stages, &Totals::channels, &Totals::links, &Totals::ranges, &Totals::metrics,
                        &Totals::lines, &Totals::ranks, &Totals::loops, &Totals::memory, &Totals::memory_pressure,
                        &Totals::regions, &Totals::gpus, &Totals::devices, &Totals::work, &Totals::generation,
                        &Totals::maps, &Totals::compiles});
}

void merge(MetricTotals& into, const MetricTotals& later);
void merge(RankTotals& into, const RankTotals& later);
void merge(Totals& into, const Totals& later);
// Merges the rows, and leaves the times of `into` unchanged.
void add_rows(Totals& into, const Totals& more);
// Merges the same interval from another host.
void merge_beside(Totals& into, const Totals& other);
void sort_rows(Totals& totals);

// Returns null if the stage has no row.
const StageTotals* find_stage(const Totals& totals, const std::string& name);

// Merges intervals up to a length of `longest`, except the last few.
void merge_neighbours(std::vector<Totals>& intervals, Nanos longest, std::int64_t last_few);

}  // namespace stallwatch
