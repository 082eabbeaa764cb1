// Messages about a pipeline's bottleneck stage, and for a job with no verdict.
#include <cmath>

#include "analysis/facts/graph.hpp"
#include "view/messages/messages.hpp"
#include "view/prediction.hpp"

namespace stallwatch {
namespace {

struct WaitWords {
  Activity activity;
  const char* what;
  const char* remedy;  // "{0}" stands for the stage.
};

constexpr std::array kWaitWords{
    WaitWords{Activity::sleep, "it sleeps",
              "Shorten or remove the sleep in {0}, or run more workers for it so that the sleeps overlap."},
    WaitWords{Activity::disk, "it waits for files",
              "Move its files to a faster or local disk, or run more workers for {0} so that the waits overlap."},
    WaitWords{Activity::network, "it waits for a socket, device or timer",
              "Batch the requests of {0}, or run more workers for it so that the waits overlap."},
    WaitWords{Activity::pipe, "it waits for a pipe or terminal",
              "Speed up the program at the other end of the pipe that {0} uses."},
    WaitWords{Activity::child, "it waits for a child process",
              "Speed up the program that {0} starts, or run several at once."},
    WaitWords{Activity::other, "it waits rather than computes",
              "Find what {0} waits for, or run more workers for it so that the waits overlap."},
};

std::string advise_on_computing(const StageReport& stage, const StageLimit& limit) {
  if (!limit.model.empty()) {
    return limit.has_spare_cores ? "Give the model more threads (torch.set_num_threads, or intra_op_num_threads in "
                                   "ONNX Runtime) or larger batches."
                                 : "The model uses all the cores. A smaller or quantized model, more cores or an "
                                   "accelerator would be faster.";
  }
  if (!limit.has_spare_cores) return std::format("Make {} cheaper, or use more cores.", stage.name);
  if (stage.gil_share > 0.5)
    return std::format("Make {} cheaper, or run it in several processes: it holds the GIL, so threads will not help.",
                       stage.name);
  return std::format("Make {} cheaper, or spread its work over more threads or processes.", stage.name);
}

// Adds what holds for any cause that is the stage's own.
Explanation in_its_pipeline(Explanation text, const Finding& finding, const Report& report) {
  const auto& limit = finding.get<StageLimit>();
  const StageReport& stage = stage_named(report, finding.stage);
  text.evidence = describe_queues(report, stage) + text.evidence;
  if (!limit.next_stage.empty()) {
    text.evidence += std::format(" The next busiest stage is {}, at {}.", limit.next_stage,
                                 format_percent(stage_named(report, limit.next_stage).time.busy()));
  }
  if (limit.delays_requests && report.server && report.server->requests) {
    text.evidence =
        std::format("{} It was busy for {} of the time.", describe_waiting(*report.server->requests, "Requests"),
                    format_percent(stage.time.busy()));
  }
  if (!limit.lockstep_sender.empty()) {
    text.remedy = std::format(
        "{} waits for each result before it sends the next item, so more workers for {} would idle. Submit several "
        "items so that they overlap, and then collect them.",
        limit.lockstep_sender, stage.name);
  } else if (limit.takes_turns) {
    text.remedy = std::format("{} and {} work in turn. Keep more items in flight, so that they overlap.", stage.name,
                              limit.next_stage);
  } else if (const Fix* workers = fix_for(finding, Setting::num_workers)) {
    text.remedy =
        std::format("Set {}, so that batches are loaded while the rest of the loop runs.", assignment(*workers));
  } else if (!finding.fixes.empty() && finding.fixes.front().setting == Setting::overlap &&
             finding.priority == Priority::waste) {
    text.remedy = std::format("Run {}, with a thread that works ahead. Now they take turns.",
                              describe_changes(finding.fixes.front().prediction));
  }
  return text;
}

std::optional<Explanation> explain_outside_pipelines(const Finding& finding, const Report& report) {
  if (auto text = explain_generation_work(finding, report)) return text;
  if (auto text = explain_map_work(finding, report)) return text;
  return explain_training_work(finding, report).or_else([&] { return explain_server(finding, report); }).or_else([&] {
    return explain_costliest_operator(finding, report);
  });
}

std::string describe_lack(const NoVerdict& lack, const Finding& finding, const Report& report) {
  using Why = NoVerdict::Why;
  switch (lack.why) {
    case Why::too_short:
      return std::format("{} is too short to judge. Record a second or two of steady work.",
                         format_duration(lack.length_s));
    case Why::importing:
      return report.run.state == "running" ? "the job is still importing its libraries."
                                           : "the run was mostly imports. Record a second or two of steady work.";
    case Why::few_steps:
      return std::format(
          "after its warm-up steps, training made only {} more, in {}. Record at least five steps and one second.",
          finding.count, format_duration(lack.length_s));
    case Why::all_wait:
      return "no stage was busy. All waited for a signal, a timer or each other, so record whatever feeds them.";
    case Why::cut_trace: return "the trace ends before any work on a GPU. Import the whole trace.";
    case Why::no_operators: return "the profile has no operators. Profile a session that runs the model.";
    case Why::idle_gpu:
      return report.gpu_time && report.gpu_time->idle[index_of(Idle::queued)] >= 0.5
                 ? "the GPU mostly sits idle with its next work already launched, so the host is not the cause. Look "
                   "for a stream that waits for an event, a copy or another process."
                 : "the GPU is mostly idle, but for no one reason.";
    case Why::logs: break;
  }
  const bool has_gpu =
      std::ranges::any_of(report.gpus, [](const GpuReport& gpu) { return gpu.busy_share.has_value(); });
  return (has_gpu ? std::format("the GPU is busy only {} of the time, and logs do not show why.",
                                format_percent(finding.share))
                  : "logs do not show what slows a job.") +
         " Record it with `stallwatch run`.";
}

}  // namespace

std::string describe_queues(const Report& report, const StageReport& stage) {
  std::vector<std::string> parts;
  const auto add_side = [&](const char* side, auto ends, const Figure& fill) {
    const auto channel = std::ranges::find_if(report.channels, [&](const ChannelReport& each) {
      return joins_stages(each) && std::ranges::contains(each.*ends, stage.name) && each.pressure_fill_pct == fill;
    });
    // An unbounded output never holds its producer up.
    if (channel == report.channels.end() ||
        (!channel->capacity && ends == &ChannelReport::producers && channel->mean_depth >= 1))
      return;
    parts.push_back(
        channel->mean_fill_pct
            ? std::format("{} queue was {:.0f}% full", side, channel->mean_fill_pct.value_or(0))
            : std::format("{} queue held {:.{}f} items", side, channel->mean_depth, channel->mean_depth < 10 ? 1 : 0));
  };
  add_side("input", &ChannelReport::consumers, stage.in_fill_pct);
  add_side("output", &ChannelReport::producers, stage.out_fill_pct);
  return parts.empty() ? "" : "Its " + join(parts, " and its ") + ". ";
}

Explanation explain_unknown(const Finding& finding, const Report& report) {
  if (const auto* lack = finding.get_if<NoVerdict>())
    return {.summary = "No verdict: " + describe_lack(*lack, finding, report)};
  if (!finding.stage) return {.summary = "No verdict."};
  return {.summary = std::format("{} is the bottleneck, but the record does not show what it waits for: perhaps the "
                                 "GIL, or a library's own lock.",
                                 *finding.stage),
          .evidence =
              std::format("{}It was not running for {} of the time.",
                          describe_queues(report, stage_named(report, finding.stage)), format_percent(finding.share)),
          .remedy = "Put `with stallwatch.span(NAME):` around its calls to see which one waits."};
}

Explanation explain_stage_cpu(const Finding& finding, const Report& report) {
  if (const auto text = explain_outside_pipelines(finding, report)) return *text;
  const auto& limit = finding.get<StageLimit>();
  const StageReport& stage = stage_named(report, finding.stage);
  return in_its_pipeline(
      {.summary = std::format("{} is the bottleneck: it is busy computing{}.", stage.name,
                              limit.model.empty() ? "" : " in " + limit.model),
       .evidence = std::format("It computed for {} of the time, on {:.1f}{} cores.", format_percent(finding.share),
                               stage.cores_used, limit.cores ? std::format(" of {:.3g}", *limit.cores) : ""),
       .remedy = advise_on_computing(stage, limit)},
      finding, report);
}

Explanation explain_stage_wait(const Finding& finding, const Report& report) {
  if (const auto text = explain_outside_pipelines(finding, report)) return *text;
  const auto& limit = finding.get<StageLimit>();
  const StageReport& stage = stage_named(report, finding.stage);
  const WaitWords& wait = *std::ranges::find(kWaitWords, limit.wait, &WaitWords::activity);
  return in_its_pipeline(
      {.summary = std::format("{} is the bottleneck: {}.", stage.name, wait.what),
       .evidence = std::format("It waited for {} of the time and computed for {}.", format_percent(finding.share),
                               format_percent(stage.time.computing)),
       .remedy = limit.serves_serially ? "The server takes one request at a time. Serve each in a thread, with "
                                         "ThreadingHTTPServer or ThreadingMixIn, so that the waits overlap."
                                       : std::vformat(wait.remedy, std::make_format_args(stage.name))},
      finding, report);
}

Explanation explain_paced_source(const Finding& finding, const Report& report) {
  if (const auto text = explain_server(finding, report)) return *text;
  const StageReport& stage = stage_named(report, finding.stage);
  return {.summary = std::format("Input-bound: {} gets its input at a fixed rate, and the job keeps up.", stage.name),
          .evidence = std::format("It waited for {} of the time, and made up for each late item with the next.",
                                  format_percent(stage.time.outside)),
          .remedy =
              std::format("A smaller machine may do. `stallwatch whatif {} cores=N` predicts that.", report.run.name)};
}

Explanation explain_small_buffer(const Finding& finding, const Report& report) {
  const auto found = std::ranges::find(report.channels, finding.target, &ChannelReport::name);
  const ChannelReport channel = found != report.channels.end() ? *found : ChannelReport{};
  double blocked = 0;
  double starved = 0;
  for (const std::string& name : channel.producers) blocked = std::max(blocked, stage_named(report, name).time.blocked);
  for (const std::string& name : channel.consumers) starved = std::max(starved, stage_named(report, name).time.starved);
  const Fix* fix = fix_for(finding, Setting::capacity);
  return {
      .summary = std::format("A queue is too small: {} has room for {}.", channel.name,
                             format_count(channel.capacity.value_or(0), "item")),
      .evidence = std::format("{} waited for room for {} of the time, and yet {} waited for input for {}.",
                              join(channel.producers, " and "), format_percent(blocked),
                              join(channel.consumers, " and "), format_percent(starved)),
      .remedy = fix != nullptr ? std::format("Set {}.", describe_changes(fix->prediction)) : "Make that queue larger."};
}

Explanation explain_gil(const Finding& finding, const Report& report) {
  std::vector<std::string> holders;
  const StageReport& waiter = stage_named(report, finding.stage);
  const StageReport* main_holder = &waiter;
  for (const StageReport& stage : report.stages) {
    const double held = stage.gil_share.value_or(0);
    if (held >= 0.1) holders.push_back(std::format("{} {}", stage.name, format_percent(held)));
    if (held > main_holder->gil_share.value_or(0)) main_holder = &stage;
  }
  return {.summary = std::format("The GIL is the bottleneck: {} takes turns with other Python threads.", waiter.name),
          .evidence = std::format("{} waited for the GIL for {} of its working time.{}", waiter.name,
                                  format_percent(finding.share),
                                  holders.empty() ? "" : " It was held by " + join(holders, ", ") + "."),
          .remedy = std::format(
              "Run {} in processes, or move its loop into code that releases the GIL. More threads will not help.",
              main_holder->name)};
}

Explanation explain_lock(const Finding& finding, const Report& report) {
  if (const auto text = explain_server(finding, report)) return *text;
  const StageReport& stage = stage_named(report, finding.stage);
  return {.summary = std::format("A lock is the bottleneck: {} waits while another thread holds it.", stage.name),
          .evidence = std::format("{}{} waited for a lock for {} of its working time.", describe_queues(report, stage),
                                  stage.name, format_percent(finding.share)),
          .remedy =
              "Do less while holding the lock, or give each thread its own copy of what it guards. If it is a "
              "semaphore, raise its count."};
}

Explanation explain_cores(const Finding& finding, const Report& report) {
  const auto& limit = finding.get<StageLimit>();
  const std::string stage = finding.stage.value_or("");
  const bool blames_others = limit.other_programs_cores > 0;
  return {
      .summary = blames_others
                     ? std::format("Other programs slow the job: they used {:.1f} of its cores, and {} waits for one.",
                                   limit.other_programs_cores, stage)
                     : std::format("The job has too few cores: {} waits for one.", stage),
      .evidence = std::format(
          "{} was ready to run but had no core for {} of its working time, while the job used {:.1f} of its {}.", stage,
          format_percent(finding.share), limit.cores_used, format_count(report.resources.cores.value_or(0), "core")),
      .remedy = blames_others ? "Stop the other programs that use these cores, or move the job."
                              : "Use a machine with more cores, or make the busiest stages cheaper. More threads or "
                                "workers will not help."};
}

Explanation explain_cpu_quota(const Finding& finding, const Report& report) {
  const double quota = finding.get<StageLimit>().cores.value_or(0);
  const StageReport& stage = stage_named(report, finding.stage);
  return {.summary = std::format("A CPU quota of {:.3g} cores throttles the job.", quota),
          .evidence =
              std::format("The job was throttled in {} of the quota's periods. {} computed for only {} of its time.",
                          format_percent(finding.share), stage.name, format_percent(stage.time.computing)),
          .remedy = std::format("Raise the container's CPU limit, or keep busy threads to {:.0f} (OMP_NUM_THREADS, "
                                "intra_op_num_threads, worker counts).",
                                std::max(std::floor(quota), 1.0))};
}

}  // namespace stallwatch
