// Messages about a GPU that is the bottleneck, idles or is throttled.
#include "view/messages/messages.hpp"

namespace stallwatch {

std::string name_gpu(const Report& report) {
  return report.gpu_time && report.gpu_time->rank ? std::format("Rank {}'s GPU", *report.gpu_time->rank) : "The GPU";
}

std::string gpu_headline(const Finding& finding, const Report& report, std::string_view does) {
  return std::format("{} {}, {} of the time.", name_gpu(report), does, format_percent(finding.share));
}

const char* describe_idle(Idle why) {
  constexpr std::array<const char*, kIdles> kIdleWords{
      "for input",  "after synchronizing", "for launches",    "for other host work",
      "for copies", "in pauses",           "for other ranks", "between queued kernels"};
  return kIdleWords[index_of(why)];
}

std::string describe_gpu_time(const Report& report) {
  const GpuTime time = report.gpu_time.value_or(GpuTime{});
  std::vector<std::string> reasons;
  for (std::size_t why = 0; why < kIdles; ++why) {
    if (time.idle[why] >= 0.02)
      reasons.push_back(format_percent(time.idle[why]) + ' ' + describe_idle(static_cast<Idle>(why)));
  }
  return std::format("{} was busy {} of the time{}.", name_gpu(report), format_percent(time.busy),
                     reasons.empty() ? "" : ", and idle " + join(reasons, ", "));
}

std::vector<std::string> describe_worth_trying(const Finding& verdict, const Report& report) {
  std::vector<std::string> things;
  const auto* bound = verdict.get_if<GpuBound>();
  if (bound == nullptr) return things;
  const auto add_if_fix = [&](Setting setting, std::string text) {
    // A fix with a gain has a line of its own.
    if (const Fix* fix = fix_for(verdict, setting); fix != nullptr && !fix->prediction.gain)
      things.push_back(std::move(text));
  };
  add_if_fix(Setting::precision, "it computes in 32-bit floats: try bf16 autocast");
  add_if_fix(Setting::attention, "attention is eager: try sdpa or flash attention");
  add_if_fix(Setting::trim_padding, std::format("{}% of the tokens are padding: pack or batch by length",
                                                find_value(report.run.settings, "padding_pct").value_or("")));
  add_if_fix(Setting::gradient_checkpointing, "gradient checkpointing is on with much of the VRAM free: try it off");
  if (bound->unused_gpus > 0)
    things.push_back(bound->unused_gpus == 1 ? "another GPU is unused"
                                             : std::format("{} other GPUs are unused", bound->unused_gpus));
  return things;
}

Explanation explain_device(const Finding& finding, const Report& report) {
  if (const auto text = explain_costliest_operator(finding, report)) return *text;
  if (finding.get_if<GpuBound>() == nullptr) {
    const StageReport& stage = stage_named(report, finding.stage);
    return {.summary = std::format("GPU-bound: {} mostly waits for the GPU.", stage.name),
            .evidence = std::format("{}It waited for the GPU for {} of the time and computed for {}.",
                                    describe_queues(report, stage), format_percent(stage.time.device),
                                    format_percent(stage.time.computing))};
  }
  const auto things = describe_worth_trying(finding, report);
  return {std::format("GPU-bound: the GPU is busy {} of the time.", format_percent(finding.share)),
          report.gpu_time && report.gpu_time->is_timed
              ? describe_gpu_time(report)
              : "That is the driver's figure: the time in which some kernel ran, however little of the GPU it used.",
          things.empty() ? "" : "Worth trying: " + join(things, "; ") + '.'};
}

Explanation explain_device_sync(const Finding& finding, const Report& report) {
  const auto* waits = finding.get_if<DeviceWaits>();
  return {gpu_headline(finding, report, "idles after the host has waited for it"),
          "The host blocks until the GPU has caught up, and only then prepares its next work." +
              (waits != nullptr ? std::format(" It waits longest at {}: {} each time.", waits->place,
                                              format_milliseconds(waits->each_ms))
                                : ""),
          "Read values such as loss.item() only every few dozen steps, and copy with non_blocking=True from pinned "
          "memory."};
}

Explanation explain_launch(const Finding& finding, const Report& report) {
  const auto* kernels = finding.get_if<ShortKernels>();
  const bool may_compile = fix_for(finding, Setting::compile) != nullptr || !report.training;
  return {gpu_headline(finding, report, "waits for the host to launch its kernels"),
          kernels != nullptr
              ? std::format("Its kernels take {} each, and one comes every {}.", format_milliseconds(kernels->each_ms),
                            format_milliseconds(kernels->period_ms))
              : "It finishes forward, backward or the optimizer as fast as the host can issue them.",
          std::format("Launch fewer, larger kernels, with bigger batches{} or CUDA graphs.",
                      may_compile ? ", torch.compile" : "")};
}

Explanation explain_kernel_gaps(const Finding& finding, const Report& report) {
  const auto& gaps = finding.get<KernelGaps>();
  const std::string headline = gpu_headline(finding, report, "idles between kernels that are queued already");
  if (gaps.is_scheduling()) {
    return {headline,
            std::format("Its kernels take {} each, and it needs {} to start the next.",
                        format_milliseconds(gaps.kernel_ms), format_milliseconds(gaps.gap_ms)),
            "Launch fewer, larger kernels, with bigger batches or torch.compile."};
  }
  return {headline,
          "The host had launched the next kernel in time. Its stream waited for an event, or the GPU ran another "
          "process's work.",
          "Check with nvidia-smi that the GPU is not shared, and look for wait_stream or wait_event calls."};
}

Explanation explain_tiny_kernels(const Finding& finding, const Report& report) {
  const auto& kernels = finding.get<TinyKernels>();
  return {std::format("{} is busy with kernels that are too small to fill it.", name_gpu(report)),
          std::format("Its utilization is {}, but only {} of its SMs are active on average.",
                      format_percent(kernels.utilization), format_percent(kernels.sm_active)),
          "Give each kernel more work, with bigger batches or torch.compile, or use a smaller GPU."};
}

Explanation explain_transfer(const Finding& finding, const Report& report) {
  const auto* copies = finding.get_if<Copies>();
  const bool is_pinned =
      copies != nullptr ? copies->pageable_share < 0.5 : current_value(report.run, Setting::pin_memory) == kOn;
  return {
      gpu_headline(finding, report, "waits for copies to or from the host"),
      "No kernel runs while they last." +
          (copies != nullptr ? std::format(" They move {} each at {:.1f} GB/s, {} of it from or to pageable memory.",
                                           format_mebibytes(copies->each_mib), copies->gb_per_s,
                                           format_percent(copies->pageable_share))
                             : ""),
      is_pinned ? "Copy on a second stream while the GPU computes, or send less, such as bytes in place of floats."
                : "Use pinned memory (pin_memory=True) and non_blocking=True, or send less, such as bytes in place of "
                  "floats."};
}

Explanation explain_gpu_throttle(const Finding& finding, const Report& /*report*/) {
  using Why = GpuThrottling::Why;
  constexpr std::array kWhy{"it is at its power limit", "it is too hot", "its hardware slowdown is active"};
  const auto& [why, gpu] = finding.get<GpuThrottling>();
  return {std::format("GPU {} is throttled: {}.", gpu.index, kWhy[static_cast<std::size_t>(why)]),
          std::format("For {} of its working time its clock was {:.0f} MHz of {}{}{}.", format_percent(finding.share),
                      mean_of(gpu.throttled_clock_mhz).value_or(0), gpu.max_clock_mhz.value_or(0),
                      why == Why::heat && gpu.highest_temperature_c
                          ? std::format(", at up to {} °C", *gpu.highest_temperature_c)
                          : "",
                      why == Why::power && gpu.power_limit_mw
                          ? std::format(", at a limit of {} W", *gpu.power_limit_mw / 1000)
                          : ""),
          why == Why::power ? "Raise the limit (nvidia-smi -pl), or use another machine."
                            : "Check its cooling and power supply, or ask for another machine."};
}

}  // namespace stallwatch
