#include "analysis/prediction/candidates.hpp"

#include <ranges>

#include "analysis/causes.hpp"
#include "analysis/facts/parts.hpp"

namespace stallwatch {
namespace {

using replay::Change;
using replay::ChangeKind;
using replay::Resource;

// These bound the time that a report takes.
constexpr std::size_t kMostStages = 6;
constexpr std::size_t kMostReplicated = 3;
constexpr std::size_t kMostChannels = 4;
constexpr std::int64_t kMostReplicas = 32;

class Search {
 public:
  Search(const Predictor& predictor, const Facts& facts) : predictor_(predictor), facts_(facts) {
    for (const auto& [key, share] : predictor.demands()) {
      if (key.first == Resource::stage) busiest_.emplace_back(share, key.second);
    }
    std::ranges::stable_sort(busiest_, std::greater{}, &Busy::first);
    busiest_.resize(std::min(busiest_.size(), kMostStages));
  }

  std::vector<Prediction> run() {
    try_replicas();
    try_channels();
    try_speeds();
    try_equals();
    try_resources();
    std::ranges::stable_sort(tried_, std::greater{}, &Prediction::speedup);
    return std::move(tried_);
  }

 private:
  using Busy = std::pair<double, std::string>;

  void add(const Changes& changes) {
    if (std::ranges::any_of(tried_, [&](const Prediction& each) { return each.makes(changes); })) return;
    if (Prediction replayed = predictor_.predict(changes); replayed.gain) tried_.push_back(std::move(replayed));
  }

  // Finds the least of the rising values that gets nearly all of the gain, when made together with `others`.
  [[nodiscard]] Prediction find_least(ChangeKind kind, const std::string& name, const std::vector<std::int64_t>& values,
                                      const Changes& others = {}) const {
    const auto predict_with = [&](std::int64_t value) {
      Changes changes = others;
      changes.insert(changes.begin(), {.kind = kind, .name = name, .value = static_cast<double>(value)});
      return predictor_.predict(changes);
    };
    Prediction best;
    for (const std::int64_t value : values) {
      Prediction replayed = predict_with(value);
      if (replayed.speedup() < kLeastGain * best.speedup() &&
          (kind == ChangeKind::replicas || best.speedup() >= kLeastGain))
        break;
      best = std::move(replayed);
    }
    if (!best.gain) return best;
    const double enough = best.speedup() / 1.02;
    auto too_few = static_cast<std::int64_t>(best.changes[0].value) / 2;
    for (auto count = 2 * too_few; kind == ChangeKind::replicas && enough >= kLeastGain &&
                                   count - too_few > std::max<std::int64_t>(count / 8, 1);) {
      const std::int64_t middle = (too_few + count) / 2;
      Prediction replayed = predict_with(middle);
      (replayed.speedup() >= enough ? count : too_few) = middle;
      if (count == middle) best = std::move(replayed);
    }
    return best;
  }

  void add_least(ChangeKind kind, const std::string& name, const std::vector<std::int64_t>& values) {
    constexpr double kWorthASecondSetting = 1.1;
    const Prediction best = find_least(kind, name, values);
    if (!best.gain) return;
    tried_.push_back(best);
    // With short epochs, new workers gain much more if they stay from one epoch to the next.
    if (name != kLoader || current_value(facts_.measured.run, Setting::persistent_workers) != kOff) return;
    const Change persistent{.kind = ChangeKind::without, .name = name_of(Cause::worker_restart)};
    const double alone = std::max(best.speedup(), predictor_.predict({persistent}).speedup());
    if (Prediction both = find_least(kind, name, values, {persistent}); both.speedup() > kWorthASecondSetting * alone)
      tried_.push_back(std::move(both));
  }

  [[nodiscard]] std::int64_t replicas_of(const std::string& stage) const {
    const auto found = predictor_.setup().stages.find(stage);
    return found != predictor_.setup().stages.end() ? found->second.replicas : 1;
  }

  [[nodiscard]] bool has_stage(const std::string& name) const {
    return std::ranges::contains(facts_.pipeline.stages, name, &StageReport::name);
  }
  [[nodiscard]] bool needs(Resource resource, double share) const {
    const auto demand = predictor_.demands().find({resource, ""});
    return demand != predictor_.demands().end() && demand->second > share;
  }

  void try_replicas() {
    std::vector<std::string> stages;
    if (has_stage(kLoader)) stages.emplace_back(kLoader);
    for (const auto& [share, stage] : busiest_ | std::views::take(kMostReplicated)) {
      const bool is_in_the_trainer = stage == kEvaluationLoader && replicas_of(stage) <= 1;
      if (stage != "main" && stage != kLoader && !is_in_the_trainer && share > 0.2) stages.push_back(stage);
    }
    for (const std::string& stage : stages) {
      std::vector<std::int64_t> counts;
      const std::int64_t now = replicas_of(stage);
      for (std::int64_t count = std::max<std::int64_t>(2 * now, 1);
           count <= std::max(std::min(kMostReplicas, 8 * std::max<std::int64_t>(now, 1)), 2 * now); count *= 2)
        counts.push_back(count);
      add_least(ChangeKind::replicas, stage, counts);
    }
  }

  // Only a channel that holds its producer up can be too small.
  void try_channels() {
    std::vector<std::pair<double, const ChannelReport*>> blocking;
    for (const ChannelReport& channel : facts_.pipeline.channels) {
      double blocked = 0;
      for (const StageReport& stage : facts_.pipeline.stages)
        blocked += std::ranges::contains(channel.producers, stage.name) ? stage.time.blocked : 0;
      if (channel.capacity && blocked > 0.02) blocking.emplace_back(-blocked, &channel);
    }
    std::ranges::stable_sort(blocking, {}, [](const auto& each) { return each.first; });
    for (const ChannelReport* channel : blocking | std::views::values | std::views::take(kMostChannels)) {
      const std::int64_t now = channel->capacity.value_or(1);
      if (now < INT32_MAX / 64) add_least(ChangeKind::capacity, channel->name, {4 * now, 16 * now, 64 * now});
    }
  }

  void try_speeds() {
    const auto pacer = std::ranges::find_if(facts_.pipeline.stages, [&](const StageReport& stage) {
      return facts_.limit && stage.name == facts_.limit->stage.name && !facts_.loop;
    });
    std::vector<std::string> parts;
    for (std::size_t at = 0;
         pacer != facts_.pipeline.stages.end() && at < std::min<std::size_t>(pacer->parts.size(), 3); ++at) {
      const auto& [name, share] = pacer->parts[at];
      if (share >= 0.1 && share < 0.9 && name != "other" && !has_stage(name)) parts.push_back(name);
    }
    for (const std::string& stage : busiest_ | std::views::values)
      add({{.kind = ChangeKind::speed, .name = stage, .value = 2}});
    for (const char* stage : {kTrainer, kLoader}) {
      if (has_stage(stage)) add({{.kind = ChangeKind::speed, .name = stage, .value = 2}});
    }
    for (const std::string& part : parts) add({{.kind = ChangeKind::speed, .name = part, .value = 2}});
    if (parts.size() > 1 && parts_alternate(facts_.steady_intervals, parts[0], parts[1]))
      add({{.kind = ChangeKind::overlap, .name = parts[0], .other = parts[1]}});
  }

  // Stages that are about as busy as each other gain only together.
  void try_equals() {
    constexpr double kAboutAsBusy = 0.85;
    Changes faster;
    Changes wider;
    for (const auto& [share, stage] : busiest_) {
      if (share < kAboutAsBusy * busiest_.front().first) break;
      faster.push_back({.kind = ChangeKind::speed, .name = stage, .value = 2});
      if (stage != "main")
        wider.push_back(
            {.kind = ChangeKind::replicas, .name = stage, .value = static_cast<double>(2 * replicas_of(stage))});
    }
    if (needs(Resource::gpu, kAboutAsBusy * (busiest_.empty() ? 0 : busiest_.front().first)))
      faster.push_back({.kind = ChangeKind::gpu_speed, .name = "gpu", .value = 2});
    for (const Changes& together : {wider, faster}) {
      if (together.size() < 2) continue;
      double alone = 1;
      for (const Prediction& each : tried_) {
        const auto is_part = [&](const Change& change) {
          return change.kind == each.changes[0].kind && change.name == each.changes[0].name;
        };
        if (each.changes.size() == 1 && std::ranges::any_of(together, is_part)) alone = std::max(alone, each.speedup());
      }
      if (Prediction replayed = predictor_.predict(together); alone < 1.2 && replayed.speedup() > 1.1 * alone)
        tried_.push_back(std::move(replayed));
    }
  }

  void try_resources() {
    const auto without = [&](const std::string& cause) { add({{.kind = ChangeKind::without, .name = cause}}); };
    if (needs(Resource::lock, 0)) without("lock");
    if (needs(Resource::gil, 0.2) && !facts_.measured.training) without("gil");
    if (needs(Resource::cpu_quota, 0.5)) without("cpu_quota");
    if (needs(Resource::gpu, 0)) add({{.kind = ChangeKind::gpu_speed, .name = "gpu", .value = 2}});
    if (needs(Resource::gpu, 0.2) && !needs(Resource::gpu, 0.85)) without("device_sync");
    if (predictor_.setup().cores > 0 && !needs(Resource::cpu_quota, 0))
      add({{.kind = ChangeKind::cores, .value = static_cast<double>(2 * predictor_.setup().cores)}});
  }

  const Predictor& predictor_;
  const Facts& facts_;
  std::vector<Busy> busiest_;
  std::vector<Prediction> tried_;
};

}  // namespace

Simulations simulate_candidates(const Predictor& predictor, const Facts& facts) {
  return {.check = predictor.check(),
          .demands = predictor.demands(),
          .tried = predictor.check().decline ? std::vector<Prediction>{} : Search(predictor, facts).run()};
}

}  // namespace stallwatch
