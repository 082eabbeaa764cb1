// The numbers behind findings, where those in Finding itself and the report's measurements are not enough. A rule puts
// one of these into Finding::evidence, and the cause's message reads it.
#pragma once

#include "analysis/settings.hpp"

namespace stallwatch {

struct NoVerdict {
  enum class Why : std::uint8_t { too_short, importing, few_steps, all_wait, logs, cut_trace, no_operators, idle_gpu };
  Why why{};
  double length_s = 0;
};

// The state of a pipeline's bottleneck stage, whatever the cause.
struct StageLimit {
  Figure cores;  // This is the quota, if that is less.
  double cores_used = 0;
  double other_programs_cores = 0;  // It is above 0 only if other programs are to blame.
  bool has_spare_cores = false;
  std::string next_stage;
  bool takes_turns = false;     // It and the next stage each wait while the other works.
  std::string lockstep_sender;  // This stage waits for each result before it sends the next item.
  std::string model;            // It spends most of its time in this model.
  Activity wait = Activity::other;
  bool serves_serially = false;  // It is a server that takes one request at a time.
  bool delays_requests = false;
};

struct ModelBound {
  std::array<double, 4> step_ms{};  // These are forward, backward, the optimizer and the rest.
  bool is_on_gpu = false;
  bool is_jitted = false;
};

struct GenerationWork {
  enum class Part : std::uint8_t { model, sampling, streamer, tokenizer };
  Part part{};
};

struct GenerationPadding {
  bool is_in_answers = false;  // Otherwise it is mostly in the prompts.
};

struct MapWork {
  MapReport map;
  Figure time_after_s;  // This is its time with the workers that were considered.
};

struct CostliestOperator {};

struct GpuBound {
  std::int64_t unused_gpus = 0;
};

struct OutsideModel {
  double total_s = 0;
  bool is_in_most_steps = false;
};

struct HostWork {
  std::optional<Phase> phase;  // It is empty if the job does not train.
};

struct BusyEventLoop {
  bool is_blocked = false;  // Otherwise it is busy with many short pieces of work.
};

struct ServerKeepsUp {
  bool is_idle = false;
};

struct InputOnset {
  std::int64_t step = 0;
  double share = 0;
  double before_ms = 0;
  double after_ms = 0;
};

struct InputWait {
  enum class Workers : std::uint8_t { unknown, compute, wait_outside, keep_up };
  double step_ms = 0;
  std::optional<InputOnset> onset;
  Workers workers{};
  double workers_busy_share = 0;
  bool is_seen_on_gpu = false;
  bool is_between_calls = false;  // No loader was seen, so it is all the time between two jitted steps.
  bool is_rollouts = false;       // The loop makes its own data, by running the model in an environment.
};

struct WorkerRestart {
  double first_batch_s = 0;
  double batch_s = 0;
};

struct CrowdedCores {
  double ready_threads = 0;
  double queued_pool_threads = 0;
};

struct SpinningPool {
  double cores = 0;
  std::string victim;
};

struct GcPauses {
  std::int64_t rank = 0;
  double own_s = 0;
  double waited_s = 0;  // It waited this long for other ranks' collections.
};

struct RecurringPause {
  double each_s = 0;
  double period_steps = 0;
  std::optional<std::int64_t> only_rank;
  bool is_mostly_loading = false;
};

struct Recompiles {
  std::optional<std::int64_t> last_step;  // It is empty outside training.
  bool has_given_up = false;              // It reached its limit, and runs a function eagerly.
  std::optional<CompileReport> function;  // It is set if JAX compiled it.
};

struct Startup {
  enum class Largest : std::uint8_t { setup, imports, compiling };
  double setup_s = 0;
  double imports_s = 0;
  double compiling_s = 0;
  Largest largest{};
};

struct DebugMode {
  Setting setting{};
  bool is_measured = false;  // The share is that of its own frames, and otherwise that of the time that it slows.
  bool slows_python = false;
};

struct Padding {
  double trimmable_share = 0;  // These positions are padding in every row of their batch.
  double model_share = 0;
  bool is_compiled = false;
};

struct Confinement {
  std::int64_t allowed_cores = 0;
  std::int64_t initial_cores = 0;
  double ready_threads = 0;
};

struct IdleCores {
  std::int64_t threads = 0;
  double idle_cores = 0;
  bool is_certain = false;  // The stage is known to compute in that pool.
};

struct SpareMemory {
  double used_mib = 0;
  double free_mib = 0;
};

struct Slowdown {
  double first_ms = 0;  // These two are for a step in the first and the last quarter of the run.
  double last_ms = 0;
  double factor = 0;  // This is for the same work.
  Phase phase{};      // This one grew most.
};

struct SlowRank {
  std::int64_t rank = 0;
  Phase phase{};
  double own_ms = 0;
  double others_ms = 0;
  double others_wait_ms = 0;
};

struct LateGpu {
  enum class Why : std::uint8_t { computes, input, host };
  Why why{};
  double own_wait_share = 0;
  double others_wait_share = 0;
};

struct CollectiveWait {
  Phase phase{};
  double step_ms = 0;
};

struct ExposedCollectives {
  Figure running_share;  // Only a trace has these two.
  Figure hidden_share;
};

struct DeviceWaits {
  std::string place;
  double each_ms = 0;
};

struct ShortKernels {
  double each_ms = 0;
  double period_ms = 0;
};

struct KernelGaps {
  double kernel_ms = 0;
  double gap_ms = 0;  // This is the mean over all kernels.

  // A GPU needs a microsecond or two between any two kernels of a stream.
  [[nodiscard]] bool is_scheduling() const { return gap_ms < 0.005; }
};

struct TinyKernels {
  double utilization = 0;
  double sm_active = 0;
};

struct Copies {
  double each_mib = 0;
  double gb_per_s = 0;
  double pageable_share = 0;
};

struct GpuThrottling {
  enum class Why : std::uint8_t { power, heat, hardware };
  Why why{};
  GpuTotals gpu;
};

struct CopiedPages {
  MemoryTotals workers;
  double copied_mib = 0;
  double before_mib = 0;
  double after_mib = 0;
  double still_shared_mib = 0;
};

struct MemoryShortage {
  Figure stalled_share;
  double faults_per_s = 0;
  Figure swapped_mib;
};

struct StuckStages {
  std::vector<std::string> on_locks;
  std::vector<std::string> on_outputs;
};

struct StuckSteps {
  double usual_step_s = 0;
  std::vector<RankState> ranks;
  std::optional<std::int64_t> absent_rank;  // The others wait for it in a collective.
};

struct Divergence {
  MetricTotals metric;  // This is the metric that shows it, under the name that the report gives it.
  // The metric has not been finite from this step on. It is empty if the metric is finite, or never was.
  std::optional<std::int64_t> since_step;
  bool is_loss_logged_as_zero = false;
};

struct OutOfFiles {
  std::optional<std::int64_t> limit;
  Figure per_step;
};

}  // namespace stallwatch
