#include "analysis/prediction/wording.hpp"

#include <format>

#include "analysis/training/loop.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

using replay::Change;
using replay::ChangeKind;
using replay::Resource;

std::string as_fast(double factor) {
  return factor == 2 ? "twice as fast" : factor == 0.5 ? "half as fast" : std::format("{:.3g} times as fast", factor);
}

std::string describe_replicas(const Change& change, const Setup& setup) {
  const auto found = setup.stages.find(change.name);
  const Setup::Stage stage = found != setup.stages.end() ? found->second : Setup::Stage{};
  if (change.name == kLoader)
    return std::format("{}={} instead of {}", setup.workers_setting, change.value, stage.replicas);
  const bool is_one = change.value == 1;
  const char* kind = stage.is_pooled           ? "pool worker"
                     : !stage.is_python        ? "replica"
                     : stage.has_own_processes ? (is_one ? "process" : "processe")
                                               : "thread";
  return std::format("{} {}{} for {} instead of {}", change.value, kind, is_one ? "" : "s", change.name,
                     stage.replicas);
}

std::string describe_capacity(const Change& change, const Setup& setup) {
  const auto now = setup.capacities.find(change.name);
  const std::int64_t capacity = now != setup.capacities.end() ? now->second : 0;
  const auto loader = setup.stages.find(kLoader);
  if (change.name == "loader->trainer" && loader != setup.stages.end() && loader->second.replicas > 0) {
    const std::int64_t workers = loader->second.replicas;
    return std::format("prefetch_factor={:.3g} instead of {}", change.value / static_cast<double>(workers),
                       capacity / workers);
  }
  return std::format("{}={:.0f} for {} instead of {}", setup.is_python ? "maxsize" : "capacity", change.value,
                     change.name, capacity > 0 ? std::to_string(capacity) : "none");
}

std::string describe_removal(const std::string& cause) {
  static const std::map<std::string, std::string> words{{"gil", "processes instead of threads, for a GIL each"},
                                                        {"lock", "no shared lock"},
                                                        {"cores", "a core for every thread"},
                                                        {"device", "a GPU that takes no time"},
                                                        {"stage_wait", "no outside waits in the limiting stage"},
                                                        {"cpu_quota", "no CPU quota"},
                                                        {"small_buffer", "channels with no bound"},
                                                        {"paced_source", "input that comes at once"},
                                                        {"input", "data that is always ready"},
                                                        {"worker_restart", "persistent_workers=True"},
                                                        {"gc", "no garbage collection in the loop"},
                                                        {"checkpoint", "no pauses for checkpoints"},
                                                        {"evaluation", "no pauses for evaluation"},
                                                        {"recompile", "no recompiling"},
                                                        {"device_sync", "no waits for the GPU's results"},
                                                        {"slow_rank", "the slow rank as quick as the others"},
                                                        {"communication", "an exchange that takes no time"}};
  return words.at(cause);
}

std::string describe(const Change& change, const Setup& setup) {
  switch (change.kind) {
    case ChangeKind::speed: return std::format("{} {}", change.name, as_fast(change.value));
    case ChangeKind::gpu_speed: return "a GPU " + as_fast(change.value);
    case ChangeKind::replicas: return describe_replicas(change, setup);
    case ChangeKind::capacity: return describe_capacity(change, setup);
    case ChangeKind::overlap: return std::format("{} and {} side by side", change.name, change.other);
    case ChangeKind::without: return describe_removal(change.name);
    case ChangeKind::cores: break;
  }
  const std::string cores = format_count(static_cast<std::int64_t>(change.value), "core");
  return setup.cores > 0 ? std::format("{} instead of {}", cores, setup.cores) : cores;
}

bool is_a_setting(const Change& change) {
  return change.kind == ChangeKind::replicas || change.kind == ChangeKind::capacity ||
         (change.kind == ChangeKind::without && change.name == "worker_restart");
}

}  // namespace

Prediction describe_changes(const Changes& changes, const Setup& setup) {
  Prediction prediction{.is_setting = std::ranges::all_of(changes, is_a_setting)};
  std::vector<std::string> words;
  for (const Change& change : changes) {
    prediction.changes.push_back(change.text());
    const auto stage = setup.stages.find(change.name);
    if (change.kind == ChangeKind::replicas && stage != setup.stages.end() &&
        change.value > static_cast<double>(stage->second.replicas))
      prediction.adds_replicas = true;
    words.push_back(describe(change, setup));
  }
  prediction.wording = join(words, " and ");
  return prediction;
}

void describe_limit(Gain& gain, const replay::Demands& demands, double time, const Setup& setup) {
  constexpr std::array kNames{"", "", "gpu", "lock", "gil", "cores", "cpu_quota"};
  constexpr std::array kWords{"", "", "the GPU", "the lock", "the GIL", "each core", "the CPU quota"};
  // A stage that fills a resource by itself is the better name for it.
  const auto busiest = std::ranges::max_element(demands, {}, [](const auto& demand) {
    return demand.second * (demand.first.first == Resource::stage ? 1.03 : 1);
  });
  if (busiest == demands.end()) return;
  const auto& [resource, stage] = busiest->first;
  const auto kind = static_cast<std::size_t>(resource);
  gain.next_bottleneck = stage.empty() ? kNames[kind] : stage;
  const std::string who = stage.empty() ? kWords[kind] : stage;
  const double busy = std::min(busiest->second / time, 1.0);
  if (resource == Resource::pace) {
    gain.bound = std::format("The input of {} comes no faster.", stage);
  } else if (!gain.per_s) {
    gain.bound = std::format("Then {} is busy {} of the time.", who, format_percent(busy));
  } else {
    gain.bound =
        std::format("Then {} is needed for {} of each {}, which allows {} a second{}.", who,
                    format_milliseconds(1000 * busy / *gain.per_s), setup.unit, format_rate(*gain.per_s / busy),
                    busy < 0.85 ? "; the rest is lost while the stages wait for each other" : "");
  }
}

}  // namespace stallwatch
