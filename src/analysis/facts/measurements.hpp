// The measured figures of a run. docs/report.md defines each one, and one that was not measured is empty.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/facts/profile_report.hpp"
#include "analysis/facts/workloads.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

using Figure = std::optional<double>;

using NamedValues = std::vector<std::pair<std::string, std::string>>;

inline std::optional<std::string> find_value(const NamedValues& facts, std::string_view name) {
  for (const auto& [key, value] : facts) {
    if (key == name) return value;
  }
  return std::nullopt;
}

// A stretch of a run, in seconds from its start.
struct Seconds {
  double from = 0;
  double to = 0;

  [[nodiscard]] double length() const { return to - from; }
};

struct HotLine {
  Frame place;
  std::optional<std::string> inside;  // the library's function that it was mostly in
  double share = 0;                   // of the stage's working time
};

struct BlamedLine {
  std::string owner;  // the stage or phase whose time it has a share of
  HotLine line;
};

// A run's options hold each setting of --apply and --set after this.
inline constexpr const char* kSetOption = "--set=";

struct RequestedSetting {
  std::string name;
  std::string value;
  bool took_effect = false;
  std::optional<std::string> reason;  // This says why the job's Python declined it.
};

struct RunSummary {
  std::string name;
  std::string state;
  std::string reason;  // This says why stallwatch stopped the job, or why the run is lost.
  bool has_ending = false;
  bool was_interrupted = false;  // It was sent a signal to stop shortly before it ended.
  std::vector<std::string> command;
  std::optional<std::int64_t> exit_code;
  std::optional<std::int64_t> signal;
  Source source{};
  double wall_s = 0;
  bool is_timed = true;  // else wall_s is not known
  std::vector<std::string> hosts;
  std::optional<std::int64_t> started_at_unix_ns;
  std::optional<std::string> git_commit;
  NamedValues versions;
  NamedValues settings;
  std::vector<RequestedSetting> requested;
  std::optional<Machine> machine;
};

struct Throughput {
  std::string unit;
  std::int64_t count = 0;
  Figure per_s;
  Figure samples_per_s;
  Figure tokens_per_s;  // without padding, where `padding_share` is known
  Figure padding_share;
};

// Shares of a stretch, as the mean over a stage's replicas. They add up to 1.
struct TimeSplit {
  double computing = 0;
  double core_wait = 0;
  double gil = 0;
  double lock = 0;
  double outside = 0;  // disk, network, sleep, or something not seen
  double device = 0;   // waiting for one
  double starved = 0;
  double blocked = 0;
  double idle = 0;  // waiting for other threads, or not running at all

  [[nodiscard]] double busy() const { return computing + core_wait + gil + lock + outside + device; }
};

struct Part {
  std::string name;
  double share = 0;  // of the stage's working time
};

struct StageReport {
  std::string name;
  std::int64_t replicas = 0;
  bool sampled = false;
  bool background = false;
  bool carries_items = false;  // in the job's main flow
  std::optional<std::int64_t> items;
  Figure cpu_ms_per_item;
  Figure exec_ms_per_item;
  Figure stall_ms_per_item;
  Figure starved_share;
  Figure blocked_share;
  double cpu_share = 0;
  double exec_share = 0;
  Figure cpu_pct_of_pipeline;
  Figure in_fill_pct;
  Figure out_fill_pct;
  Figure pressure;
  // In the stretch that the verdict is about.
  TimeSplit time;
  double cores_used = 0;
  Figure busy_ms_per_item;
  Figure gil_share;
  std::optional<std::vector<HotLine>> hot_lines;
  std::vector<Part> parts;
};

struct ChannelReport {
  std::string name;
  std::vector<std::string> producers;
  std::vector<std::string> consumers;
  std::optional<std::int64_t> capacity;
  Figure mean_fill_pct;
  double mean_depth = 0;
  double pressure_fill_pct = 0;  // the fill, or what stands in for it
  std::int64_t puts = 0;
  std::int64_t gets = 0;
  std::vector<std::int64_t> ids;  // of the channels with these ends, which are reported as one
};

struct RangeReport {
  std::string name;
  std::string domain;
  std::int64_t device = kHost;
  bool is_call = false;
  std::int64_t count = 0;
  double total_ms = 0;
  Figure p50_ms;
  Figure p99_ms;
};

using PhaseFigures = std::array<Figure, kReportedPhases>;

struct RankReport {
  std::int64_t rank = 0;
  std::int64_t steps = 0;
  PhaseFigures phases;   // shares of the wall time
  PhaseFigures step_ms;  // for each warm step
  Figure exchange_ms;    // the part of those spent waiting for other ranks
  std::string phase;     // the one that it was last in
};

struct Training {
  std::int64_t steps = 0;
  std::int64_t skipped_steps = 0;
  std::optional<std::int64_t> resumed_from;
  std::optional<std::int64_t> total_steps;
  Figure epoch;
  Figure eta_s;
  std::int64_t ranks = 1;
  Figure step_p50_ms;
  Figure step_p99_ms;
  std::optional<std::int64_t> cold_steps;
  Figure cold_s;
  std::optional<PhaseFigures> device_phases;
  std::vector<RankReport> by_rank;  // empty if only the steps are known
  bool is_jitted = false;           // One call does the whole step, and counts as forward.
  std::size_t lead = 0;             // in by_rank: the rank that holds the others, else the first
};

struct Resources {
  std::optional<std::int64_t> cores;
  Figure cores_used;
  Figure quota_cores;
  Figure throttled_share;  // of the quota's periods
  Figure disk_read_mib;
  Figure disk_written_mib;
};

struct RegionReport {
  std::string name;
  std::int64_t count = 0;
  double ram_delta_mib = 0;
  double ram_peak_mib = 0;
  Figure vram_delta_mib;
  Figure vram_peak_mib;
  VramScope vram_scope{};
};

struct ProcessReport {
  std::string name;
  std::optional<std::int64_t> rank;
  std::int64_t pid = 0;
  std::int64_t processes = 0;
  double peak_mib = 0;
};

struct MemoryMoment {
  double time_s = 0;
  double used_mib = 0;
  Figure room_mib;
  std::optional<std::int64_t> step;
};

// The memory that keeps growing and will be full first.
struct MemoryGrowth {
  MemoryTotals last;                    // This is its latest reading.
  std::optional<MemoryTotals> process;  // For RAM, this process grew most.
  Seconds stretch;
  double mib_per_s = 0;
  Figure mib_per_step;
  Figure full_in_s;
};

struct MemoryExhaustion {
  // The system refused an allocation of RAM, or its out-of-memory killer ended a process.
  enum class Where : std::uint8_t { vram, shm, refused, killed };
  Where where{};
  std::vector<MemoryMoment> last_moments;
};

struct MemoryReport {
  Figure peak_rss_mib;
  Figure peak_pss_mib;
  Figure limit_mib;
  Figure peak_shm_mib;
  Figure shm_size_mib;
  Figure torch_peak_allocated_mib;
  Figure torch_peak_reserved_mib;
  bool is_trend_known = false;  // The run is long enough to tell whether RAM grows.
  std::optional<MemoryGrowth> growth;
  std::optional<MemoryExhaustion> exhaustion;
  std::vector<ProcessReport> processes;
  std::vector<RegionReport> regions;
};

struct GpuReport {
  std::int64_t index = 0;
  std::optional<std::string> uuid;
  std::optional<std::string> name;
  std::optional<std::int64_t> rank;
  bool is_surely_ours = true;
  std::optional<std::string> source;  // of the shares
  Figure span_ms;
  std::optional<std::int64_t> kernels;
  Figure kernel_ms;
  Figure busy_share;
  Figure compute_share;
  Figure communication_share;
  Figure idle_share;
  Figure overlap_share;
  Figure overlap_pct;  // of the communication
  std::optional<std::array<double, kIdles>> idle_for;
  Figure peak_vram_mib;
  Figure total_vram_mib;
  VramScope vram_scope{};
  Figure utilization_pct;
  Figure power_w;
  Figure power_limit_w;
  Figure clock_mhz;
  Figure max_clock_mhz;
  Figure highest_temperature_c;
  std::optional<std::vector<Part>> throttled;
  Figure sm_active_pct;
  Figure occupancy_pct;
  Figure tensor_active_pct;
  Figure memory_bandwidth_pct;
  Figure energy_wh;
};

// How the GPU that limits the job spent the steady stretch.
struct GpuTime {
  std::optional<std::int64_t> rank;  // It is set if other ranks have GPUs too.
  bool is_timed = false;             // Otherwise only the driver's utilization is known.
  double busy = 0;
  std::array<double, kIdles> idle{};
};

struct WorkReport {
  std::string name;
  Work work{};
  std::int64_t count = 0;
  double total_ms = 0;
  double share = 0;  // of all the work's time
  std::int64_t bytes = 0;
  std::string call;  // that launched most of it
  std::string inside;
};

struct ProviderShare {
  std::string name;
  std::optional<std::int64_t> nodes;
  Figure time_share;
};

// A kind of operator, or one node.
struct OperatorShare {
  std::string name;
  std::string op;
  std::string provider;
  std::int64_t nodes = 0;
  double total_ms = 0;  // in the profiled runs
  double time_share = 0;
  std::int64_t bytes = 0;  // that it gives out in one run
};

// Where a model's time went. Each list has the largest share first.
struct Placement {
  std::vector<ProviderShare> providers;
  std::vector<OperatorShare> operators;
  std::vector<OperatorShare> fallback_nodes;
  std::vector<OperatorShare> copies;
  Figure fallback_share;  // on the CPU or in copies though an accelerator was asked for; shape arithmetic aside
};

struct ModelReport {
  std::string name;
  std::int64_t runs = 0;
  double total_ms = 0;
  Figure p50_ms;
  Figure p99_ms;
  Figure load_ms;
  Figure first_run_ms;
  std::vector<std::string> requested_providers;
  std::vector<std::string> providers_in_use;
  std::int64_t profiled_runs = 0;
  Placement placement;
};

struct BenchReport {
  BenchFacts facts;
  std::vector<Trial> trials;
  Figure usd_per_hour;
};

struct Waiting {
  std::string name;
  std::int64_t count = 0;
  Figure waiting_p50_ms;
  Figure waiting_p99_ms;
  Figure service_p50_ms;
  Figure service_p99_ms;
  Figure in_service;  // the requests being served, or a queue's consumers at work, on average
};

struct ServerReport {
  std::string stage;
  bool is_idle = false;
  bool has_no_callers = false;     // It gets nothing but health checks.
  bool is_beside_the_job = false;  // It serves beside the real work, as a metrics endpoint does.
  Figure busy_share;
  Figure lag_p50_ms;
  Figure lag_p99_ms;
  std::optional<BlamedLine> blocking_line;
  std::optional<Waiting> requests;
  std::vector<Waiting> queues;
};

struct Quality {
  std::int64_t events = 0;
  std::int64_t dropped_events = 0;
  std::int64_t unpaired_ranges = 0;
  std::int64_t damaged_blocks = 0;
  Figure overhead_pct;
  Figure recorder_cpu_s;
  std::vector<std::string> hooks;
  std::vector<std::string> unseen;  // These are the recorder's and the hooks' own notes, as they were stored.
  Figure recording_ended_s;         // It is set if the job ran on after the recording ended.
  std::int64_t missing_ranks = 0;
  std::string unfollowed;     // Much of its time is in this framework, which no hook follows.
  bool lacks_phases = false;  // It makes steps in a framework that no hook knows.
};

struct Message {
  double time_s = 0;
  std::string level;
  std::string text;
};

// A long part of the run that the verdict is not about.
struct UnjudgedTime {
  enum class When : std::uint8_t { before, after, after_steps };
  enum class Mostly : std::uint8_t { unknown, imports, idle, waiting, computing };
  When when{};
  double length_s = 0;
  double share = 0;
  Mostly mostly{};
  std::string stage;  // This stage was waiting or computing.
};

struct Measurements : Workloads {
  RunSummary run;
  std::optional<Throughput> throughput;
  std::vector<StageReport> stages;  // in the order that items flow
  std::vector<ChannelReport> channels;
  std::vector<RangeReport> ranges;
  std::optional<Training> training;
  std::vector<MetricTotals> metrics;
  std::map<std::string, std::string> stored_names;  // of those metrics, in the run
  Resources resources;
  MemoryReport memory;
  std::vector<GpuReport> gpus;
  std::optional<GpuTime> gpu_time;
  std::vector<WorkReport> kernels;  // the longest in all
  std::optional<ProfileReport> profile;
  std::vector<ModelReport> models;
  std::optional<BenchReport> bench;
  std::optional<ServerReport> server;
  Quality quality;
  std::vector<Message> messages;
  std::vector<Message> final_errors;  // These came together at the end of a run that did not finish, in order.
  std::vector<LastEvent> last_events;
  std::vector<UnjudgedTime> unjudged;
};

}  // namespace stallwatch
