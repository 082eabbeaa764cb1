// Changes, fixes and the replay's refusals in words.
#include <cmath>
#include <format>
#include <map>

#include "base/text.hpp"
#include "view/prediction.hpp"

namespace stallwatch {
namespace {

using replay::ChangeKind;

std::string as_fast(double factor) {
  return factor == 2 ? "twice as fast" : factor == 0.5 ? "half as fast" : std::format("{:.3g} times as fast", factor);
}

std::string describe_replicas(const PredictedChange& change, Framework framework) {
  if (change.name == kLoader)
    return std::format("{}={} instead of {}", option_name(Setting::num_workers, framework), change.value,
                       change.before);
  constexpr std::array kOne{"replica", "thread", "process", "pool worker"};
  constexpr std::array kMany{"replicas", "threads", "processes", "pool workers"};
  return std::format("{} {} for {} instead of {}", change.value,
                     (change.value == 1 ? kOne : kMany)[static_cast<std::size_t>(change.replica_kind)], change.name,
                     change.before);
}

std::string describe_capacity(const PredictedChange& change, const Prediction& prediction) {
  if (change.loader_workers > 0) {
    return std::format("{}={:.3g} instead of {}", option_name(Setting::prefetch_factor, prediction.framework),
                       change.value / static_cast<double>(change.loader_workers),
                       change.before / change.loader_workers);
  }
  return std::format("{}={:.0f} for {} instead of {}", prediction.is_python ? "maxsize" : "capacity", change.value,
                     change.name, change.before > 0 ? std::to_string(change.before) : "none");
}

std::string describe_removal(const std::string& cause, Framework framework) {
  static const std::map<std::string, std::string> words{{"gil", "processes instead of threads, for a GIL each"},
                                                        {"lock", "no shared lock"},
                                                        {"cores", "a core for every thread"},
                                                        {"device", "a GPU that takes no time"},
                                                        {"stage_wait", "no outside waits in the bottleneck stage"},
                                                        {"cpu_quota", "no CPU quota"},
                                                        {"small_buffer", "unbounded queues"},
                                                        {"paced_source", "input that comes at once"},
                                                        {"input", "data that is always ready"},
                                                        {"gc", "no garbage collection in the loop"},
                                                        {"checkpoint", "no pauses for checkpoints"},
                                                        {"evaluation", "no pauses for evaluation"},
                                                        {"recompile", "no recompiling"},
                                                        {"device_sync", "no waits for the GPU's results"},
                                                        {"slow_rank", "the slow rank as fast as the others"},
                                                        {"communication", "collectives that take no time"}};
  if (cause == name_of(Cause::worker_restart)) return option_name(Setting::persistent_workers, framework) + "=True";
  return words.contains(cause) ? words.at(cause) : "no " + cause;
}

std::string describe_count(Setting setting, const PredictedChange& change, Framework framework) {
  const std::string text = std::format("{}={}", option_name(setting, framework), change.value);
  return change.before > 0 ? std::format("{} instead of {}", text, change.before) : text;
}

std::string describe_change(const PredictedChange& change, const Prediction& prediction) {
  switch (change.kind) {
    case ChangeKind::speed: return std::format("{} {}", change.name, as_fast(change.value));
    case ChangeKind::gpu_speed: return "a GPU " + as_fast(change.value);
    case ChangeKind::replicas: return describe_replicas(change, prediction.framework);
    case ChangeKind::capacity: return describe_capacity(change, prediction);
    case ChangeKind::overlap: return std::format("{} and {} side by side", change.name, change.other);
    case ChangeKind::batch_size:
      return !change.other.empty() ? std::format("a batch {} times the size", change.value)
             : change.before > 0   ? std::format("{} instead of {}", change.text(), change.before)
                                   : change.text();
    case ChangeKind::without:
      if (!change.other.empty()) return std::format("no wait for the GPU at {}", change.other);
      return describe_removal(change.name, prediction.framework);
    case ChangeKind::prefetch: return describe_count(Setting::prefetch_factor, change, prediction.framework);
    case ChangeKind::threads: return describe_count(Setting::threads, change, prediction.framework);
    case ChangeKind::setting: return change.text();
    case ChangeKind::cores: break;
  }
  const std::string cores = format_count(static_cast<std::int64_t>(change.value), "core");
  return change.before > 0 ? std::format("{} instead of {}", cores, change.before) : cores;
}

std::string code_for_replicas(const PredictedChange& change) {
  switch (change.replica_kind) {
    case ReplicaKind::pool_worker: return std::format("max_workers={}", change.value);
    case ReplicaKind::native: return std::format("{{.replicas = {}}}", change.value);
    default:
      return std::format("for _ in range({}): {}(target={}).start()", change.value,
                         change.replica_kind == ReplicaKind::thread ? "Thread" : "Process", change.name);
  }
}

}  // namespace

std::string describe_changes(const Prediction& prediction) {
  std::vector<std::string> words;
  words.reserve(prediction.changes.size());
  for (const PredictedChange& change : prediction.changes) words.push_back(describe_change(change, prediction));
  return join(words, " and ");
}

std::vector<std::string> changes_of(const Fix& fix) {
  if (fix.prediction.changes.empty()) return {std::format("{}={}", traits_of(fix.setting).name, fix.to)};
  std::vector<std::string> texts;
  texts.reserve(fix.prediction.changes.size());
  for (const PredictedChange& change : fix.prediction.changes) texts.push_back(change.text());
  return texts;
}

std::string describe_fix(const Fix& fix) {
  if (fix.setting == Setting::gc) return "gc.freeze() after set-up";
  if (fix.setting == Setting::eval_interval || fix.setting == Setting::save_interval) {
    return std::format("{} every {} steps instead of {}",
                       fix.setting == Setting::eval_interval ? "evaluating" : "saving", fix.to, fix.from.value_or("1"));
  }
  if (!fix.prediction.changes.empty()) return describe_changes(fix.prediction);
  if (const char* words = traits_of(fix.setting).words) return words;
  const bool is_a_switch = fix.to == kOn || fix.to == kOff;
  return std::format("{}={}{}",
                     is_a_switch ? traits_of(fix.setting).name : option_name(fix.setting, fix.prediction.framework),
                     fix.to, fix.from && !is_a_switch ? " instead of " + *fix.from : "");
}

std::string code_of(const Fix& fix) {
  const Prediction& prediction = fix.prediction;
  if (fix.callee) return std::format("{}(..., {}={})", *fix.callee, traits_of(fix.setting).name, fix.to);
  if (fix.setting == Setting::capacity)
    return prediction.is_python ? std::format("Queue(maxsize={})", fix.to) : std::format("{{.capacity = {}}}", fix.to);
  if (fix.setting == Setting::num_workers && prediction.changes.size() > 1 &&
      prediction.changes[1].kind == ChangeKind::without) {
    // Both are arguments of the same call.
    std::string code = code_for(fix.setting, prediction.framework, fix.to);
    return code.insert(code.size() - 1,
                       std::format(", {}=True", option_name(Setting::persistent_workers, prediction.framework)));
  }
  if (fix.setting != Setting::replicas)
    return code_for(fix.setting, prediction.framework, fix.value_in_code.value_or(fix.to));
  std::vector<std::string> lines;
  lines.reserve(prediction.changes.size());
  for (const PredictedChange& change : prediction.changes) lines.push_back(code_for_replicas(change));
  return join(lines, "; ");
}

std::string describe_decline(const Decline& decline) {
  using Why = Decline::Why;
  const auto& [why, subject, amount] = decline;
  switch (why) {
    case Why::not_started_by_run:
      return "only a job started by `stallwatch run` records what its threads hand each other";
    case Why::several_hosts: return "a run on several hosts is not simulated";
    case Why::green_threads:
      return "gevent runs its threads on one system thread, and the record cannot tell them apart";
    case Why::short_stretch:
      return std::format("{} of steady work is too short; record a second or two", format_duration(amount));
    case Why::dropped_events:
      return std::format("{:.0f} events were dropped; choose a part without drops with --from and --to", amount);
    case Why::server: return "a server's speed depends on requests that are not in the record";
    case Why::maps: return "for a job of maps, only num_proc and n_jobs are predicted";
    case Why::no_bottleneck: return "no stage was seen to be the bottleneck";
    case Why::no_hooks:
      return std::format("{} has no hooks, so its waits for other threads are not in the record", subject);
    case Why::few_items:
      return std::format("the run is too short: {} did {}", subject, format_count(std::llround(amount), "item"));
    case Why::dynamic_batches:
      return std::format("{} takes whatever is waiting as one batch, so its cost for an item depends on the load",
                         subject);
    case Why::unexplained_waits:
      return std::format("{} spends {} of its time waiting for another thread in a way that no hook explains", subject,
                         format_percent(amount));
    case Why::saturated_gpu:
      return "the GPU is always busy and the host is never seen waiting for it, so the host's own time is not known";
    case Why::unmeasured_device: return std::format("the work on {} was not measured", subject);
    case Why::no_detail: return "the run's single events for that time are gone, or not written yet";
    case Why::inaccurate:
      return std::format("the simulation is {:.1f}% off the measured speed", 100 * std::abs(amount));
    case Why::deadlock: return "the simulation deadlocks with that, and the job may too";
    case Why::unseen_threads:
      return std::format("{} computes in native code, and a run on one core does not show whether that would use more",
                         subject);
    case Why::unexplained_gaps:
      return std::format("for {} of the time, launched kernels wait for something that is not in the trace",
                         format_percent(amount));
    case Why::no_kernels: return "it needs the job's kernels, which `stallwatch run --profile` records";
    case Why::no_gpu: return "it is predicted only for a job on a GPU, or if it is batch_size, for generation";
    case Why::mixed_changes:
      return "changes to kernels and to workers or threads are simulated apart; give one kind at a time";
    case Why::refused: break;
  }
  return subject;
}

std::string describe_bound(const Prediction& prediction) {
  static const std::map<std::string, std::string> resources{{"gpu", "the GPU"},     {"host", "the host"},
                                                            {"lock", "the lock"},   {"gil", "the GIL"},
                                                            {"cores", "each core"}, {"cpu_quota", "the CPU quota"}};
  if (!prediction.gain || prediction.gain->next_bottleneck.empty()) return "";
  const Gain& gain = *prediction.gain;
  const std::string& name = gain.next_bottleneck;
  const std::string& who = resources.contains(name) ? resources.at(name) : name;
  if (gain.is_paced) return std::format("The input of {} comes no faster.", name);
  if (!gain.per_s) return std::format("Then {} is busy {} of the time.", who, format_percent(gain.next_busy_share));
  return std::format("Then {} is needed for {} of each {}, which allows {} a second{}.", who,
                     format_milliseconds(1000 * gain.next_busy_share / *gain.per_s), prediction.unit,
                     format_rate(*gain.per_s / gain.next_busy_share),
                     gain.next_busy_share < 0.85 ? "; for the rest, the stages wait for each other" : "");
}

}  // namespace stallwatch
