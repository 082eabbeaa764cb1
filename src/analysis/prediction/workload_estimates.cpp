#include "analysis/prediction/workload_estimates.hpp"

#include <cmath>

#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr double kFlopsOfAThread = 25e9;

// Returns the factor by which the longest of `count` sequences exceeds their mean, since the others wait for it.
double longest_over_mean(const GenerationTotals& row, double count) {
  const double mean = ratio(row.tokens, row.sequences);
  const double deviation = std::sqrt(std::max(ratio(row.token_squares, row.sequences) - (mean * mean), 0.0));
  const double longest = std::min(mean + (0.75 * deviation * std::sqrt(2 * std::log(std::max(count, 1.0)))),
                                  static_cast<double>(row.longest));
  return std::max(ratio(longest, mean), 1.0);
}

// The time of a decoding step's matrix products, by their rows.
class ProductTimes {
 public:
  // `doubt` is above 1 for a slower machine than expected.
  ProductTimes(const GenerationReport& generation, std::int64_t threads, double doubt) : times_(generation.product_s) {
    if (times_.size() >= 2) return;
    // A step mostly reads the weights, once for the whole batch, and each row adds its arithmetic.
    constexpr double kFlopsOfAGpu = 100e12;
    // On a CPU, a few rows are multiplied in place, and more only after the weights have been repacked.
    constexpr double kFewRows = 3;
    const double repacking = generation.is_on_gpu ? 1 : std::max(2 * doubt, 1.0);
    const GenerationTotals& row = generation.steady;
    const double row_s = doubt * 2e3 * static_cast<double>(row.body_kiloweights + row.head_kiloweights) /
                         (generation.is_on_gpu ? kFlopsOfAGpu : kFlopsOfAThread * static_cast<double>(threads));
    const double rows = ratio(row.decode_sequences, row.decode_steps);
    const double step_s = 0.85 * ratio(seconds(row.decode_ns), row.decode_steps);
    const double read_s = std::max(step_s - (rows * row_s), step_s / 10) / (rows > kFewRows ? repacking : 1);
    for (const double count : {1.0, kFewRows, kFewRows + 1, 64.0})
      times_[count] = (read_s * (count > kFewRows ? repacking : 1)) + (count * row_s);
  }

  [[nodiscard]] double at(double rows) const {
    const auto above = std::prev(times_.end())->first <= rows
                           ? std::prev(times_.end())
                           : times_.upper_bound(std::max(rows, times_.begin()->first));
    const auto below = std::prev(above);
    return std::lerp(below->second, above->second, (rows - below->first) / (above->first - below->first));
  }

 private:
  std::map<double, double> times_;
};

}  // namespace

Gain estimate_batch(const GenerationReport& generation, double batch_size, std::int64_t threads) {
  // This much of a step's time outside its products is work for each row, and the rest is the cost of starting it.
  constexpr double kRestForEachRow = 0.12;
  const GenerationTotals& row = generation.steady;
  const double now = std::max(ratio(row.prompts, row.requests), 1.0);
  const double rows = std::max(ratio(row.decode_sequences, row.decode_steps), 1.0);
  const double factor = batch_size / now;
  const double step_s = ratio(seconds(row.decode_ns), row.decode_steps);
  const double prefill_s = ratio(seconds(row.prefill_ns), row.prefills);
  const double steps = ratio(row.decode_steps, row.prefills);
  const double new_steps = steps * longest_over_mean(row, batch_size) / longest_over_mean(row, now);
  const auto speedup_with = [&](double doubt) {
    const ProductTimes products(generation, threads, doubt);
    const double scale = std::min(ratio(0.95 * step_s, products.at(rows)), 1.0);
    const double each = generation.is_on_gpu ? doubt * kRestForEachRow / 10 : doubt * kRestForEachRow;
    const double rest_s =
        (step_s - (scale * products.at(rows))) * (1 + (each * ((rows * factor) - 1))) / (1 + (each * (rows - 1)));
    const double new_step_s =
        row.uncached_requests > 0 ? step_s * (1 + (0.8 * (factor - 1))) : rest_s + (scale * products.at(rows * factor));
    // Prefill grows by its further positions in the layers, or as a whole if it is mostly an encoder's work.
    const double position_s = (products.at(64) - products.at(32)) / 32 *
                              ratio(row.body_kiloweights, row.body_kiloweights + row.head_kiloweights);
    const double growing_s =
        std::clamp(ratio(row.prompt_positions, row.requests) * position_s, prefill_s - (2 * step_s), prefill_s);
    return ratio(factor * (prefill_s + (steps * step_s)),
                 prefill_s + ((factor - 1) * growing_s) + (new_steps * new_step_s));
  };
  constexpr double kDoubt = 1.5;
  const double margin = generation.product_s.empty() ? 1.15 : 1.2;
  const auto [low, high] = std::minmax({speedup_with(kDoubt), speedup_with(1), speedup_with(1 / kDoubt)});
  return {.speedup = speedup_with(1), .low = low / margin, .high = high * margin};
}

std::optional<Gain> estimate_kv_cache(const GenerationReport& generation, std::int64_t threads) {
  const GenerationTotals& row = generation.steady;
  const auto steps = static_cast<double>(row.decode_steps);
  const double length = ratio(row.lengths, steps);
  const double step_ns = ratio(row.decode_ns, steps);
  const double variance = ratio(row.length_squares, steps) - (length * length);
  if (row.uncached_requests == 0 || variance < 4) return std::nullopt;
  // With a cache, each step takes as long as one without it would for a single position.
  const double slope = std::max((ratio(row.length_times, steps) - (length * step_ns)) / variance, 0.0);
  // The slope is noisy if the lengths hardly differ. A step must at least read the weights and multiply each row.
  constexpr double kWeightsOfAThreadPerS = 2.5e9;
  const double weights = 1e3 * static_cast<double>(row.body_kiloweights + row.head_kiloweights);
  const double least_s = weights / static_cast<double>(threads) *
                         ((1 / kWeightsOfAThreadPerS) + (2 * ratio(row.decode_sequences, steps) / kFlopsOfAThread));
  const double least_ns = generation.is_on_gpu ? 0 : std::min(least_s * kSecond, step_ns / 2);
  const double cached_ns = std::max({step_ns - (slope * (length - 1)), step_ns / length, least_ns});
  const auto speedup_with = [&](double each_ns) {
    return ratio(row.prefill_ns + row.decode_ns,
                 static_cast<double>(row.prefill_ns) + (steps * std::min(each_ns, step_ns)));
  };
  // On a CPU, a few rows also spare the repacking of the weights.
  const double spared = generation.is_on_gpu || row.decode_sequences > 3 * row.decode_steps ? 1 : 1.5;
  return Gain{.speedup = speedup_with(cached_ns / spared),
              .low = speedup_with(1.4 * cached_ns),
              .high = speedup_with(cached_ns / spared / 2)};
}

Setting setting_of(const MapReport& map) {
  return map.totals.library < MapLibrary::joblib ? Setting::num_proc : Setting::n_jobs;
}

Figure estimate_map_s(const MapReport& map, std::int64_t workers) {
  // Processes that share the caches and the memory each run a little slower.
  constexpr double kCrowding = 1.04;
  constexpr double kForkS = 0.12;
  constexpr double kSpawnS = 0.35;
  constexpr double kPollS = 0.01;
  const MapTotals& totals = map.totals;
  if (map.cores == 0 || totals.cache == MapCache::hit || (totals.workers > 1 && !map.function_share))
    return std::nullopt;
  if (workers == totals.workers) return map.total_s;
  const auto now = static_cast<double>(totals.workers);
  const auto calls = static_cast<double>(std::max<std::int64_t>(totals.calls, 1));
  const double work_s = map.total_s * now * map.function_share.value_or(1) / (now > 1 ? kCrowding : 1);
  if (workers == 1) return work_s;
  const bool forks = setting_of(map) == Setting::num_proc;
  // joblib's workers are new interpreters, and import scikit-learn again if the tasks are its own.
  const double start_s =
      totals.uses_threads != 0 ? calls * kPollS
      : forks                  ? calls * kForkS
              : (calls * kPollS) + std::max(totals.library == MapLibrary::scikit_learn ? map.imports_s : 0, kSpawnS);
  const double items = std::max(static_cast<double>(totals.items) / calls, 1.0);
  const double rounds = std::ceil(items / static_cast<double>(workers));
  const double computing_s = std::min(map.cores_used * map.total_s, work_s * std::max(map.cores_used / now, 1.0));
  const double sending_s = totals.uses_threads != 0 ? 0 : calls * items * seconds(totals.send_ns);
  const double cores = std::max(map.cores_used + map.idle_cores, 1.0);
  const double parallel_s = std::max(((work_s + (sending_s / 2)) * rounds / items), (computing_s + sending_s) / cores);
  return start_s + std::max(kCrowding * parallel_s, sending_s / 2);
}

WorkloadEstimator::WorkloadEstimator(const Measurements& measured)
    : work_(measured),
      whole_s_(measured.run.wall_s + (measured.training ? measured.training->eta_s.value_or(0) : 0)),
      threads_(current_count(measured.run, Setting::threads).value_or(measured.resources.cores.value_or(1))) {
  if (measured.throughput) per_s_ = measured.throughput->per_s;
}

Gain WorkloadEstimator::for_the_job(const Gain& in_generate) const {
  const GenerationReport& generation = *work_.generation;  // NOLINT(bugprone-unchecked-optional-access)
  const double length_s = generation.is_the_job ? generation.length_s : whole_s_;
  const double share = ratio(generation.busy_share * generation.length_s, length_s);
  const auto of_all = [&](double speedup) { return 1 / (1 - share + (share / speedup)); };
  Gain gain{.speedup = of_all(in_generate.speedup), .low = of_all(in_generate.low), .high = of_all(in_generate.high)};
  gain.saves_s = length_s * (1 - (1 / gain.speedup));
  if (generation.is_the_job && per_s_) gain.per_s = *per_s_ * gain.speedup;
  return gain;
}

Gain WorkloadEstimator::save_in_maps(double saved_s) const {
  constexpr double kDoubt = 1.2;
  double maps_s = 0;
  for (const MapReport& map : work_.maps) maps_s += map.total_s;
  const double length_s = work_.maps_are_the_job ? maps_s : whole_s_;
  const auto speedup_with = [&](double factor) {
    return ratio(length_s, length_s - maps_s + (factor * (maps_s - saved_s)));
  };
  Gain gain{
      .speedup = speedup_with(1), .low = speedup_with(kDoubt), .high = speedup_with(1 / kDoubt), .saves_s = saved_s};
  if (work_.maps_are_the_job && per_s_) gain.per_s = *per_s_ * gain.speedup;
  return gain;
}

std::optional<Gain> WorkloadEstimator::estimate(const replay::Change& change) const {
  const auto& generation = work_.generation;
  const bool has_decoded = generation && generation->steady.decode_steps > 0 && generation->steady.requests > 0;
  if (has_decoded && generation->is_the_job && change.kind == replay::ChangeKind::batch_size) {
    const double size = change.other == "x" ? change.value * generation->batch_size.value_or(1) : change.value;
    return for_the_job(estimate_batch(*generation, std::max(size, 1.0), threads_));
  }
  if (change.kind != replay::ChangeKind::setting) return std::nullopt;
  if (has_decoded && change.name == "use_cache" && change.other == kOn)
    return estimate_kv_cache(*generation, threads_).transform([&](const Gain& gain) { return for_the_job(gain); });
  const auto workers = parse_integer(change.other);
  Figure saved_s;
  for (const MapReport& map : work_.maps) {
    if (change.name != traits_of(setting_of(map)).name || !workers) continue;
    // joblib counts a negative number from the cores.
    const std::int64_t count =
        std::max<std::int64_t>(*workers < 0 ? std::llround(map.cores) + 1 + *workers : *workers, 1);
    if (const Figure time_s = estimate_map_s(map, count)) saved_s = saved_s.value_or(0) + map.total_s - *time_s;
  }
  return saved_s.transform([&](double time_s) { return save_in_maps(time_s); });
}

}  // namespace stallwatch
