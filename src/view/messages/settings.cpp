// Messages about a setting that slows a job of any kind.
#include <map>

#include "view/messages/messages.hpp"
#include "view/prediction.hpp"

namespace stallwatch {
namespace {

struct ModeWords {
  const char* name;
  const char* cost;
};

ModeWords words_for(Setting mode) {
  static const std::map<Setting, ModeWords> words{
      {Setting::detect_anomaly,
       {"Autograd's anomaly detection", "saves a stack trace for every operator and checks every gradient"}},
      {Setting::overflow_check, {"Trainer's underflow_overflow check", "inspects every weight and activation"}},
      {Setting::settrace, {"A trace function (sys.settrace)", "runs for every line of Python"}},
      {Setting::setprofile, {"A profile function (sys.setprofile)", "runs for every call"}},
      {Setting::monitoring, {"A sys.monitoring tool", "runs for every call or line of Python"}},
      {Setting::coverage, {"Coverage measurement", "records every line of Python"}},
      {Setting::debugger, {"A debugger", "traces the job's Python code"}},
      {Setting::cprofile, {"cProfile", "times every call"}},
      {Setting::dev_mode, {"Python's development mode", "checks every allocation"}},
      {Setting::tracemalloc, {"tracemalloc", "saves a stack trace for every allocation"}},
      {Setting::torch_profiler, {"torch.profiler", "records every operator"}},
      {Setting::lightning_profiler, {"Lightning's profiler", "records every call or operator"}},
      {Setting::memory_metrics, {"Trainer's memory tracking", "polls in a thread that never sleeps and holds the GIL"}},
      {Setting::onnx_profiler, {"ONNX Runtime's profiler", "records every node of every run"}},
      {Setting::cuda_launch_blocking, {"CUDA_LAUNCH_BLOCKING=1", "makes the host wait for every kernel"}},
      {Setting::distributed_debug,
       {"TORCH_DISTRIBUTED_DEBUG=DETAIL", "adds a check across the ranks to every collective"}}};
  return words.at(mode);
}

}  // namespace

Explanation explain_debug_mode(const Finding& finding, const Report& report) {
  const auto& mode = finding.get<DebugMode>();
  const auto [name, cost] = words_for(mode.setting);
  const std::string share = format_percent(finding.share);
  return {
      mode.is_measured ? std::format("{} is on, and takes at least {} of the time.", name, share)
                       : std::format("{} is on.", name),
      std::format(
          "It {}.{}", cost,
          mode.slows_python && !mode.is_measured
              ? std::format(" {} spends {} of its time in Python, which that slows.", finding.stage.value_or(""), share)
              : ""),
      std::format("Turn it off unless you are debugging: {}", code_for(mode.setting, framework_of(report.run), kOff))};
}

Explanation explain_padding(const Finding& finding, const Report& report) {
  if (const auto* own = finding.get_if<GenerationPadding>()) return explain_generation_padding(*own, report);
  const auto& padding = finding.get<Padding>();
  const bool is_trimmed = fix_for(finding, Setting::group_by_length) != nullptr;
  std::string remedy = is_trimmed
                           ? "Put sequences of similar length in one batch, or pack several into each row."
                           : "Use dynamic padding: pad each batch to its longest sequence, not to a fixed length.";
  if (padding.is_compiled) remedy += " The model is compiled, so keep to a few lengths (pad_to_multiple_of=64).";
  return {std::format("{} of the tokens are padding.", format_percent(finding.share)),
          std::format("The model takes {} of the time, and computes padding like any token. {}",
                      format_percent(padding.model_share),
                      is_trimmed ? "The sequences in a batch differ widely in length."
                                 : std::format("{} of each batch lies beyond its longest sequence.",
                                               format_percent(padding.trimmable_share))),
          remedy};
}

Explanation explain_affinity(const Finding& finding, const Report& /*report*/) {
  const auto& confinement = finding.get<Confinement>();
  return {std::format("CPU affinity confines {} to {} of the job's {}.", finding.target.value_or(""),
                      confinement.allowed_cores, format_count(confinement.initial_cores, "core")),
          std::format("On average {:.1f} threads were ready to run there, and took turns.", confinement.ready_threads),
          "Widen the affinity: remove the os.sched_setaffinity call, taskset, or OMP_PROC_BIND or KMP_AFFINITY. "
          "Workers inherit it from the thread that starts them."};
}

Explanation explain_idle_cores(const Finding& finding, const Report& report) {
  if (const auto* work = finding.get_if<MapWork>()) return explain_idle_cores_in_map(finding, *work);
  const auto& idle = finding.get<IdleCores>();
  const std::string stage = finding.target == kTrainer ? name_activity(report.run) : finding.target.value_or("");
  const std::string code = finding.fixes.empty() ? "" : code_of(finding.fixes.front());
  return {
      std::format("{} is limited to {} while cores are idle.", stage, format_count(idle.threads, "thread")),
      std::format("It computed for {} of the time, nearly all of it in native code. On average {:.1f} cores were idle.",
                  format_percent(finding.share), idle.idle_cores),
      idle.is_certain ? std::format("Raise the limit: {}.", code)
                      : std::format("If that code multiplies matrices or uses OpenMP, raise the limit: {}.", code)};
}

Explanation explain_eager_attention(const Finding& finding, const Report& /*report*/) {
  return {std::format("Eager attention takes about {} of the time.", format_percent(finding.share)),
          "It stores the whole matrix of attention scores, which a fused kernel avoids.",
          R"(Load the model with attn_implementation="sdpa", unless you need the attention weights.)"};
}

Explanation explain_recomputation(const Finding& finding, const Report& /*report*/) {
  const auto& memory = finding.get<SpareMemory>();
  return {std::format("Gradient checkpointing takes {} of the time, though memory is not short.",
                      format_percent(finding.share)),
          std::format("The backward pass repeats the forward pass. The job used {}, with {} free.",
                      format_mebibytes(memory.used_mib), format_mebibytes(memory.free_mib)),
          "Turn gradient checkpointing off, or call the blocks without torch.utils.checkpoint. Check the peak memory "
          "afterwards."};
}

}  // namespace stallwatch
