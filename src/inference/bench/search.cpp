#include "inference/bench/search.hpp"

#include <algorithm>
#include <array>
#include <ranges>

namespace stallwatch::inference {
namespace {

constexpr std::int64_t kLargestBatch = 256;
constexpr Nanos kLongestRun = kSecond;  // A batch is not doubled if a run would take longer than this.
constexpr double kMinimumGain = 1.03;

bool runs_on_the_cores(const std::string& provider) {
  return std::ranges::any_of(std::array{"CPU", "OpenVINO", "Dnnl", "Xnnpack"},
                             [&](const char* name) { return provider.starts_with(name); });
}

std::vector<std::int64_t> doublings(std::int64_t most) {
  std::vector<std::int64_t> all;
  for (std::int64_t count = 1; count < most; count *= 2) all.push_back(count);
  all.push_back(most);
  return all;
}

class Search {
 public:
  Search(const SearchSpace& space, const Measure& measure) : space_(space), measure_(measure) {}

  SearchResult run() {
    for (const std::string& provider : space_.providers) space_.is_grid ? search_grid(provider) : climb(provider);
    auto best = confirm_best();
    if (space_.rate_per_s) best = try_request_rate(best);
    return {.trials = std::move(trials_), .best = best};
  }

 private:
  [[nodiscard]] bool is_allowed(const Trial& trial) const {
    return trial.failure.empty() && trial.p99_ns <= space_.max_latency_ns.value_or(INT64_MAX);
  }

  // Among trials that miss the latency limit, the nearest one scores best.
  [[nodiscard]] double score(const Trial& trial) const {
    if (!trial.failure.empty()) return -1e18;
    return is_allowed(trial) ? trial.per_s : -static_cast<double>(trial.p99_ns);
  }

  Trial trial_of(const SessionConfig& setting, Effort effort = Effort::quick) {
    const auto known = std::ranges::find_if(trials_, [&](const SessionConfig& each) { return each == setting; });
    return known != trials_.end() ? *known : trials_.emplace_back(measure_(setting, effort));
  }

  // Lists ways to divide the cores, from one wide session to many narrow ones, plus a single thread for a model that is
  // too small to parallelize.
  [[nodiscard]] std::vector<SessionConfig> layouts(const std::string& provider) const {
    constexpr std::int64_t kEnoughForADevice = 4;
    const std::int64_t cores = runs_on_the_cores(provider) ? space_.cores : std::min(space_.cores, kEnoughForADevice);
    std::vector<SessionConfig> all;
    const auto add = [&](std::int64_t threads, std::int64_t sessions) {
      const SessionConfig setting{.provider = provider,
                                  .threads = space_.threads.value_or(threads),
                                  .batch = space_.batch.value_or(1),
                                  .sessions = space_.sessions.value_or(sessions)};
      if (!std::ranges::contains(all, setting)) all.push_back(setting);
    };
    const std::int64_t most = runs_on_the_cores(provider) ? cores : kEnoughForADevice;
    for (const std::int64_t sessions : doublings(std::min(most, space_.most_sessions))) {
      if (!space_.is_grid) add(std::max<std::int64_t>(cores / sessions, 1), sessions);
      for (const std::int64_t threads : doublings(cores)) {
        const bool is_tried = space_.is_grid
                                  ? threads * sessions <= 2 * most
                                  : sessions == 1 && (threads == 1 || space_.sessions || space_.max_latency_ns);
        if (is_tried) add(threads, sessions);
      }
    }
    return all;
  }

  [[nodiscard]] bool may_grow(const Trial& trial, std::int64_t factor) const {
    return !space_.batch && is_allowed(trial) && trial.batch * factor <= kLargestBatch &&
           trial.p50_ns * factor <= kLongestRun;
  }

  void search_grid(const std::string& provider) {
    for (SessionConfig setting : layouts(provider)) {
      while (may_grow(trial_of(setting, Effort::full), 2)) setting.batch *= 2;
    }
  }

  Trial best_of(const std::vector<SessionConfig>& settings) {
    std::vector<Trial> seen;
    seen.reserve(settings.size());
    for (const SessionConfig& setting : settings) seen.push_back(trial_of(setting));
    return std::ranges::max(seen, {}, [&](const Trial& trial) { return score(trial); });
  }

  // Quadruples the batch while that helps, and then tries doubling and halving it.
  Trial climb_batches(Trial best) {
    const auto gains_at = [&](std::int64_t batch) {
      SessionConfig setting = best;
      setting.batch = batch;
      const Trial trial = trial_of(setting);
      const bool gains = score(trial) > score(best) * (batch > best.batch && is_allowed(best) ? kMinimumGain : 1);
      if (gains) best = trial;
      return gains;
    };
    while (may_grow(best, 4) && gains_at(best.batch * 4)) {
    }
    if (!(may_grow(best, 2) && gains_at(best.batch * 2)) && !space_.batch && best.batch > 1) gains_at(best.batch / 2);
    return best;
  }

  void climb(const std::string& provider) {
    std::vector<SessionConfig> settings = layouts(provider);
    // The latency limit stops each layout at a different batch size, so each must be climbed separately.
    if (space_.max_latency_ns) {
      for (const SessionConfig& setting : settings) climb_batches(trial_of(setting));
      return;
    }
    Trial best = best_of(settings);
    // A provider that is far behind at batch size 1 may lead at a large one, so each provider is climbed.
    for (int round = 0; round < 2; ++round) {
      best = climb_batches(best);
      for (SessionConfig& setting : settings) setting.batch = best.batch;
      const Trial other = best_of(settings);
      if (static_cast<const SessionConfig&>(other) == best) return;
      best = other;
    }
  }

  // Measures the leaders in full, until the best full result clearly beats the quick results of the rest.
  std::optional<std::size_t> confirm_best() {
    constexpr int kMostFinalists = 3;
    auto order = std::views::iota(0UZ, trials_.size()) | std::ranges::to<std::vector>();
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return score(trials_[i]); });
    std::optional<std::size_t> best;
    for (int measured = 0; const std::size_t i : order) {
      Trial& trial = trials_[i];
      if (!trial.failure.empty() || measured >= (best ? 1 : 2) * kMostFinalists) break;
      if (best && score(trial) < 0.95 * score(trials_[*best])) break;
      if (!space_.is_grid) trial = measure_(trial, Effort::full);
      ++measured;
      if (is_allowed(trial) && (!best || trial.per_s > trials_[*best].per_s)) best = i;
    }
    return best;
  }

  // Offers the requested rate to the configuration with the most throughput and to the fastest one with enough, and
  // picks the lower p99.
  std::optional<std::size_t> try_request_rate(std::optional<std::size_t> highest_throughput) {
    const double rate = *space_.rate_per_s;
    const auto cost = [&](const Trial& trial) {
      return std::pair{!trial.failure.empty() || trial.per_s < 1.5 * rate, trial.p50_ns};
    };
    const Trial quickest = std::ranges::min(trials_, {}, cost);
    std::vector<SessionConfig> settings{highest_throughput ? trials_[*highest_throughput]
                                                           : std::ranges::max(trials_, {}, &Trial::per_s)};
    if (!cost(quickest).first && settings.front() != quickest) settings.push_back(quickest);
    std::optional<std::size_t> best;
    for (const SessionConfig& setting : settings) {
      const Trial& trial = trials_.emplace_back(measure_(setting, Effort::open_loop));
      if (is_allowed(trial) && trial.per_s >= 0.95 * rate && (!best || trial.p99_ns < trials_[*best].p99_ns))
        best = trials_.size() - 1;
    }
    return best;
  }

  const SearchSpace& space_;
  const Measure& measure_;
  std::vector<Trial> trials_;
};

}  // namespace

SearchResult search(const SearchSpace& space, const Measure& measure) { return Search(space, measure).run(); }

}  // namespace stallwatch::inference
