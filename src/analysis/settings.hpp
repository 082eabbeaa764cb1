// The table of settings: the things that a user can change to make a job faster.
#pragma once

#include <span>

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

// The rows of the table in settings.cpp are in this order.
enum class Setting : std::uint8_t {
  num_workers,
  persistent_workers,
  prefetch_factor,
  pin_memory,
  threads,
  worker_threads,
  spinning,
  gc,
  empty_cache,
  cudnn_benchmark,
  channels_last,
  cuda_graphs,
  trim_padding,
  optimizer,
  attention,
  gradient_checkpointing,
  compile,
  precision,
  use_cache,
  num_proc,
  n_jobs,
  batch_size,
  sort_prompts,
  fixed_shapes,
  jit_once,
  eval_interval,
  save_interval,
  log_interval,
  group_by_length,
  affinity,
  data_skip,
  growing_work,
  sync,
  // The debug modes are switches.
  detect_anomaly,
  overflow_check,
  settrace,
  setprofile,
  monitoring,
  coverage,
  debugger,
  cprofile,
  dev_mode,
  tracemalloc,
  torch_profiler,
  lightning_profiler,
  memory_metrics,
  onnx_profiler,
  cuda_launch_blocking,
  distributed_debug,
  // These belong to pipelines.
  replicas,
  capacity,
  overlap,
};

// What changing a setting does to the job's results. With `outputs`, it saves or reports less often.
enum class Effect : std::uint8_t { none, random_stream, rounding, precision, outputs };

// The last two only size a pool of threads. With `native`, that is done by the environment.
enum class Framework : std::uint8_t { torch, transformers, lightning, ultralytics, keras, onnxruntime, native };

struct SettingTraits {
  const char* name;         // This is how `whatif` and the JSON spell it.
  const char* recorded_as;  // This key of `run.settings` holds its current value. It is null if no hook sees that.
  // These are the words that `--set` takes, or else the least and the greatest count. It is null for a setting that
  // python/stallwatch/settings cannot apply.
  const char* values;
  Effect effect;
  // The code that sets it, for each Framework, where {0} is the value and {1} is the value as a Python literal. A
  // framework with no option of its own has null, and uses torch's.
  std::array<const char*, 7> code;
  const char* words = nullptr;  // These describe the fix, where NAME=VALUE would say little.
};

inline constexpr const char* kOn = "on";
inline constexpr const char* kOff = "off";

const SettingTraits& traits_of(Setting setting);
std::span<const SettingTraits> all_settings();
const char* name_of(Effect effect);
// Returns each as NAME=VALUE.
std::vector<std::string> spell_settings(const std::map<Setting, std::string>& settings);
std::optional<Setting> find_setting(std::string_view name);
Framework framework_of(const RunSummary& run);
// Returns whether JAX runs the steps, which it also does under Keras.
bool runs_on_jax(const RunSummary& run);

// Returns the value that the job ran with, as `whatif` spells it, or nothing if it was not seen.
std::optional<std::string> current_value(const RunSummary& run, Setting setting);
std::optional<std::int64_t> current_count(const RunSummary& run, Setting setting);

// Returns the line of the job's where the setting is given, if a hook saw it.
std::optional<Frame> line_of(const RunSummary& run, Setting setting);
// Parses FILE:LINE.
std::optional<Frame> parse_place(const std::string& place);

// Returns code such as "TrainingArguments(dataloader_num_workers=4)", or "" if no one line makes the change.
std::string code_for(Setting setting, Framework framework, const std::string& value);
// Returns the framework's own keyword for the setting, such as "dataloader_num_workers", or else the setting's name.
std::string option_name(Setting setting, Framework framework);

}  // namespace stallwatch
