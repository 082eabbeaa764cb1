#include "inference/bench/bench.hpp"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "analysis/facts/placement.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "inference/auto_provider.hpp"
#include "inference/bench/load.hpp"
#include "system/cgroup.hpp"
#include "system/machine.hpp"
#include "system/memory.hpp"
#include "system/nvml.hpp"
#include "system/proc.hpp"

namespace stallwatch::inference {
namespace {

constexpr Nanos kQuickWindow = 100 * kMillisecond;
constexpr Nanos kWindow = 250 * kMillisecond;
constexpr std::size_t kAgreeing = 3;
constexpr std::size_t kMostWindows = 12;

std::int64_t resident_bytes() {
  malloc_trim(0);
  return read_process_memory_use(getpid()).value_or(ProcessMemory{}).rss;
}

Bytes held_vram() {
  if (!Nvml::is_installed()) return std::nullopt;
  try {
    static const Nvml nvml;
    Bytes held;
    for (const Gpu& gpu : nvml.gpus()) {
      if (const auto bytes = nvml.memory(gpu).held_by({getpid()})) held = held.value_or(0) + *bytes;
    }
    return held;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool agree(std::span<const Window> windows) {
  if (windows.size() < kAgreeing) return false;
  const auto [least, most] = std::ranges::minmax(windows.last(kAgreeing) | std::views::transform(&Window::per_s));
  return most <= 1.1 * least;
}

// Measures how much of our allowed cores other programs use.
class OtherLoad {
 public:
  [[nodiscard]] double cores_taken() const {
    const auto allowed = allowed_cores(getpid());
    if (!allowed || !own_cpu_ns_) return 0;
    const Nanos wall_ns = monotonic_now() - began_;
    Nanos busy_ns = 0;
    for (const auto& [core, idle] : Proc().idle_ns()) {
      if (CPU_ISSET(core, &*allowed) && idle_ns_.contains(core)) busy_ns += wall_ns - (idle - idle_ns_.at(core));
    }
    return ratio(busy_ns - (process_cpu_ns(getpid()).value_or(0) - *own_cpu_ns_), wall_ns);
  }

 private:
  Nanos began_ = monotonic_now();
  std::optional<Nanos> own_cpu_ns_ = process_cpu_ns(getpid());
  decltype(Proc().idle_ns()) idle_ns_ = Proc().idle_ns();
};

class Bench {
 public:
  explicit Bench(BenchPlan& plan) : plan_(plan), file_(open_model_file(plan.path, kMostUnpackedBytes)) {}

  Run run() {
    prepare();
    const OtherLoad other_load;
    auto [trials, best] =
        search(plan_.space, [&](const SessionConfig& setting, Effort effort) { return measure(setting, effort); });
    if (const double taken = other_load.cores_taken(); taken >= 0.15 * static_cast<double>(plan_.space.cores)) {
      run_.notes.push_back(
          {.kind = NoteKind::warning,
           .text = std::format(
               "Other programs used {:.1f} cores during the benchmark, so the figures may be low and the choice wrong.",
               taken)});
    }
    if (kept_.empty())
      throw ModelError(STALLWATCH_INFERENCE_FAILED, std::ranges::max(trials, {}, &Trial::failure).failure);
    const Trial& shown =
        best ? trials[*best]
             : *std::ranges::find_last_if(trials, [](const Trial& trial) { return trial.windows > 1; }).begin();
    describe(*std::ranges::find_last_if(kept_, [&](const Kept& kept) {
                return kept.setting == shown && kept.is_open == shown.offered_per_s.has_value();
              }).begin());
    run_.inference.benches = {
        {.path = plan_.path,
         .inputs = inputs_,
         .max_latency_ns = plan_.space.max_latency_ns,
         .rate_per_s = plan_.space.rate_per_s,
         .best = best.transform([](std::size_t index) { return static_cast<std::int64_t>(index); })}};
    run_.inference.trials = std::move(trials);
    return std::move(run_);
  }

 private:
  struct Kept {
    SessionConfig setting;
    bool is_open = false;
    std::vector<Window> windows;
    ModelDescription description;
  };

  void prepare() {
    SearchSpace& space = plan_.space;
    plan_.progress("loading " + file_.path.filename().string());
    runtime();
    baseline_ = resident_bytes();
    load({.provider = space.providers.empty() ? kCpuProvider : space.providers.front()}, true);
    inputs_ = model_->description.warm_up_inputs;
    // A batch dimension whose size the user gave is not searched.
    const bool takes_batches = std::ranges::any_of(model_->signature->inputs, [&](const TensorSpec& spec) {
      return is_batched(spec) && !plan_.options.sizes.contains(spec.shape.front().name);
    });
    if (!takes_batches && space.batch > 1)
      throw wrong_input("--batch", "1, since no input has a free batch dimension", std::to_string(*space.batch),
                        "option");
    if (!takes_batches) space.batch = 1;
    const std::int64_t room =
        std::min(read_available_memory().value_or(0), read_cgroup_limits(getpid()).memory_bytes.value_or(INT64_MAX));
    space.cores = usable_cores();
    space.most_sessions = std::max<std::int64_t>(room / 3 / std::max(resident_bytes() - baseline_, file_.bytes), 1);
    if (!space.providers.empty()) return;
    model_.reset();
    plan_.progress("checking each provider's outputs against the CPU's");
    for (const Candidate& candidate : measure_candidates(file_, plan_.options)) {
      if (candidate.refusal.empty()) {
        space.providers.push_back(candidate.provider);
      } else {
        run_.notes.push_back(
            {.kind = NoteKind::unseen,
             .text = std::format("{}: {}", short_provider_name(candidate.provider), candidate.refusal)});
      }
    }
  }

  // A full measurement gets fresh sessions, so that the memory and operator figures are those of its batch size.
  void load(const SessionConfig& setting, bool is_fresh) {
    SessionConfig layout = setting;
    layout.batch = loaded_.batch;
    if (model_ && !is_fresh && layout == loaded_) return;
    model_.reset();
    ModelOptions options = plan_.options;
    options.providers = with_fallback(setting.provider);
    options.threads = static_cast<int>(setting.threads);
    options.sessions = static_cast<int>(setting.sessions);
    options.batch = is_fresh ? setting.batch : 1;
    model_.emplace(file_, options);
    loaded_ = setting;
  }

  std::vector<Window> take_windows(const SessionConfig& setting, Effort effort) {
    Load load(*model_, setting);
    if (effort == Effort::quick) return {load.closed_loop(kQuickWindow, 2)};
    const double rate = plan_.space.rate_per_s.value_or(1);
    const auto open_length = static_cast<Nanos>(std::clamp(100 / rate, 0.5, 5.0) * kSecond);
    std::vector<Window> windows;
    while (!agree(windows) && windows.size() < kMostWindows)
      windows.push_back(effort == Effort::full ? load.closed_loop(kWindow, 3) : load.open_loop(open_length, rate));
    return windows;
  }

  Trial measure(const SessionConfig& setting, Effort effort) {
    plan_.progress(std::format("trial {}: {} {}", ++trials_, effort == Effort::quick ? "trying" : "measuring",
                               describe_config(setting)));
    Trial trial{setting};
    if (effort == Effort::open_loop) trial.offered_per_s = plan_.space.rate_per_s;
    std::vector<Window> windows;
    try {
      load(setting, effort != Effort::quick && (!plan_.space.is_grid || effort == Effort::open_loop));
      windows = take_windows(setting, effort);
    } catch (const ModelError& error) {
      trial.failure = error.what();
      return trial;
    }
    trial.windows = std::ssize(windows);
    trial.is_steady = agree(windows) ? 1 : 0;
    if (trial.is_steady != 0) windows.erase(windows.begin(), windows.end() - kAgreeing);
    Histogram latencies;
    for (const Window& window : windows) {
      latencies.merge(window.latencies);
      trial.per_s += window.per_s / static_cast<double>(windows.size());
    }
    trial.p50_ns = static_cast<Nanos>(latencies.quantile_ns(0.5).value_or(0));
    trial.p99_ns = static_cast<Nanos>(latencies.quantile_ns(0.99).value_or(0));
    if (effort == Effort::quick) return trial;
    trial.ram_bytes = std::max<std::int64_t>(resident_bytes() - baseline_, 0);
    if (setting.provider != kCpuProvider) trial.vram_bytes = held_vram();
    kept_.emplace_back(setting, effort == Effort::open_loop, std::move(windows), model_->description);
    return trial;
  }

  void describe(const Kept& kept) {
    const ModelFacts& facts = kept.description.facts;
    run_.inference.models = {facts};
    run_.inference.nodes = kept.description.nodes;
    for (NodeFacts& nodes : run_.inference.nodes) nodes.model = facts.name;
    for (const Window& window : kept.windows) {
      Totals& interval =
          run_.intervals.emplace_back(run_.recorded_ns, run_.recorded_ns + window.length_ns, window.length_ns);
      run_.recorded_ns = interval.end_ns;
      interval.job.step_items = std::llround(window.per_s * static_cast<double>(window.length_ns) / kSecond);
      interval.ranges = {{.name = facts.name,
                          .is_call = 1,
                          .count = window.runs,
                          .total_ns = window.busy_ns,
                          .durations = window.latencies}};
    }
    const auto& [provider, threads, batch, sessions] = kept.setting;
    run_.notes.push_back({.kind = NoteKind::version, .text = "onnxruntime " + runtime().version});
    for (const std::string& setting : {"provider " + provider, std::format("threads {}", threads),
                                       std::format("batch_size {}", batch), std::format("sessions {}", sessions)})
      run_.notes.push_back({.kind = NoteKind::setting, .text = setting});
  }

  BenchPlan& plan_;
  ModelFile file_;
  std::optional<Model> model_;
  SessionConfig loaded_;
  std::int64_t baseline_ = 0;
  int trials_ = 0;
  std::vector<std::string> inputs_;
  std::vector<Kept> kept_;
  Run run_;
};

}  // namespace

Run bench(BenchPlan plan) { return Bench(plan).run(); }

}  // namespace stallwatch::inference
