// The table of causes. docs/architecture.md shows how to add one.
#pragma once

#include <array>
#include <cstdint>

namespace stallwatch {

// The order in which findings compete to be the verdict. Within one priority, the one that wastes most time wins.
enum class Priority : std::uint8_t {
  fatal,       // A resource ran out, which explains the job's end.
  hang,        // The job has stopped making progress.
  bad_result,  // The job's results are worthless.
  error,       // The job ended with an error that nothing above explains.
  danger,      // The job will run out of something.
  root_cause,  // It explains why the bottleneck stage is slow, and replaces the general finding on that stage.
  waste,       // It costs time that could be saved.
  bound,       // It limits the job's speed, and nothing shows that it is avoidable. It is not listed as a finding.
  minor,       // It is listed as a finding, and is never the verdict.
};

// Each row has the cause's name, its usual priority, whether the replay can remove it (`whatif without=NAME`), and the
// rule in rules/ that finds it. The row also declares its message, explain_NAME() in view/messages/.
// clang-format off
#define STALLWATCH_CAUSES(ROW)                                       \
  ROW(unknown,          bound,      false, find_bottleneck)          \
  ROW(stage_cpu,        waste,      false, find_work_outside_model)  \
  ROW(stage_wait,       waste,      false, find_work_outside_model)  \
  ROW(paced_source,     bound,      false, find_bottleneck)          \
  ROW(small_buffer,     waste,      false, find_bottleneck)          \
  ROW(gil,              waste,      false, find_bottleneck)          \
  ROW(lock,             waste,      false, find_bottleneck)          \
  ROW(cores,            waste,      false, find_cpu_shortage)        \
  ROW(cpu_quota,        waste,      false, find_cpu_shortage)        \
  ROW(oversubscription, waste,      false, find_oversubscription)    \
  ROW(slow_rank,        waste,      true,  find_slow_rank)           \
  ROW(input,            waste,      false, find_input)               \
  ROW(worker_restart,   waste,      true,  find_worker_restart)      \
  ROW(communication,    waste,      true,  find_communication)       \
  ROW(checkpoint,       waste,      true,  find_checkpoint)          \
  ROW(evaluation,       waste,      true,  find_evaluation)          \
  ROW(recompile,        waste,      true,  find_recompile)           \
  ROW(gc,               waste,      true,  find_gc)                  \
  ROW(startup,          waste,      false, find_startup)             \
  ROW(resume,           waste,      false, find_resume)              \
  ROW(slowdown,         waste,      false, find_slowdown)            \
  ROW(padding,          waste,      false, find_padding)             \
  ROW(eager_attention,  waste,      false, find_eager_attention)     \
  ROW(recomputation,    waste,      false, find_recomputation)       \
  ROW(idle_cores,       waste,      false, find_idle_cores)          \
  ROW(small_batch,      root_cause, false, find_small_batch)         \
  ROW(no_kv_cache,      root_cause, false, find_no_kv_cache)         \
  ROW(serialization,    waste,      false, find_serialization)       \
  ROW(affinity,         root_cause, false, find_affinity)            \
  ROW(debug_mode,       root_cause, false, find_debug_mode)          \
  ROW(device,           bound,      false, find_bottleneck)          \
  ROW(device_sync,      waste,      true,  find_device_sync)         \
  ROW(launch,           waste,      false, find_launch)              \
  ROW(kernel_gaps,      waste,      false, find_kernel_gaps)         \
  ROW(tiny_kernels,     waste,      false, find_tiny_kernels)        \
  ROW(transfer,         waste,      false, find_transfer)            \
  ROW(gpu_throttle,     waste,      false, find_gpu_throttle)        \
  ROW(cpu_fallback,     root_cause, false, find_cpu_fallback)        \
  ROW(memory_growth,    danger,     false, find_memory_growth)       \
  ROW(memory_pressure,  danger,     false, find_memory_pressure)     \
  ROW(out_of_memory,    fatal,      false, find_out_of_memory)       \
  ROW(hang,             hang,       false, find_hang)                \
  ROW(divergence,       bad_result, false, find_divergence)          \
  ROW(failed,           error,      false, find_failure)
// clang-format on

enum class Cause : std::uint8_t {
#define STALLWATCH_ROW(name, ...) name,
  STALLWATCH_CAUSES(STALLWATCH_ROW)
#undef STALLWATCH_ROW
};

struct CauseTraits {
  const char* name;
  Priority priority;
  bool is_removable;
};

inline constexpr std::array kCauses{
#define STALLWATCH_ROW(name, priority, is_removable, rule) CauseTraits{#name, Priority::priority, is_removable},
    STALLWATCH_CAUSES(STALLWATCH_ROW)
#undef STALLWATCH_ROW
};

constexpr const CauseTraits& traits_of(Cause cause) { return kCauses[static_cast<std::size_t>(cause)]; }
constexpr const char* name_of(Cause cause) { return traits_of(cause).name; }
constexpr bool is_about_speed(Cause cause) { return traits_of(cause).priority >= Priority::root_cause; }
// These two say that a stage is slow without saying why.
constexpr bool is_general(Cause cause) { return cause == Cause::stage_cpu || cause == Cause::stage_wait; }

}  // namespace stallwatch
