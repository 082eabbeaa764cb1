// The model spends much of its time on padding.
#include "analysis/rules/rules.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

Figure noted_share(const Facts& facts, std::string_view name) {
  return parse_double(find_value(facts.measured.run.settings, name).value_or("")).transform([](double percent) {
    return percent / 100;
  });
}

// Returns the share of the time that grows with the length of a batch.
double share_in_model(const Facts& facts) {
  if (facts.device) return facts.device->shares.busy;
  if (const TrainingLoop* loop = facts.steady_loop())
    return warm_share(loop->first(), Phase::forward) + warm_share(loop->first(), Phase::backward);
  Nanos longest_ns = 0;
  for (const RangeTotals& range : facts.steady.ranges)
    longest_ns = std::max(longest_ns, range.is_call * range.total_ns);
  return facts.loop ? 0 : std::min(ratio(longest_ns, facts.steady.covered_ns), 1.0);
}

}  // namespace

Findings find_padding(const Facts& facts) {
  if (facts.measured.generation && !facts.loop) return find_generation_padding(facts);
  // The batches still show padding that `--apply` trims, or that it has found the model to depend on.
  const auto is_settled = [](const RequestedSetting& each) {
    return each.name == "trim_padding" && (each.took_effect || each.reason);
  };
  if (std::ranges::any_of(facts.measured.run.requested, is_settled)) return {};
  constexpr double kWorthTrimming = 0.2;
  // Random batches of texts of mixed lengths are about a third padding, and sorting them has a price of its own.
  constexpr double kWorthGrouping = 0.4;
  const auto& throughput = facts.measured.throughput;
  const Figure trimmable = noted_share(facts, "trimmable_pct");
  const Figure padding =
      throughput && throughput->padding_share ? throughput->padding_share : noted_share(facts, "padding_pct");
  if (!padding || !trimmable) return {};
  const double in_model = share_in_model(facts);
  const double trimmed = std::min(*trimmable, *padding);
  const bool is_trimmed = trimmed * in_model < kWorthTrimming;
  if (is_trimmed && *padding * in_model < kWorthGrouping) return {};

  // Grouping leaves some padding, and new lengths make a compiled model compile again.
  constexpr double kRemovedByGrouping = 0.8;
  const Setting setting = is_trimmed ? Setting::group_by_length : Setting::trim_padding;
  const double saved = in_model * (is_trimmed ? kRemovedByGrouping * *padding : trimmed);
  const bool is_compiled = current_value(facts.measured.run, Setting::compile) == kOn;
  // A Trainer that makes its own batches ignores the option for grouping, and its rows may have several texts each.
  const bool has_own_sampler = is_trimmed && find_value(facts.measured.run.settings, "own_sampler");
  Fix fix =
      is_compiled || has_own_sampler ? untested_fix(facts, setting, kOn) : estimated_fix(facts, setting, kOn, saved);
  if (has_own_sampler) fix.prediction.framework = Framework::torch;
  return {{.cause = Cause::padding,
           .priority = facts.loop ? Priority::waste : Priority::root_cause,
           .target = facts.loop    ? kTrainer
                     : facts.limit ? facts.limit->stage.name
                                   : "main",
           .lost_s = *padding * in_model * facts.stretch.length(),
           .share = *padding,
           .evidence = Padding{.trimmable_share = trimmed, .model_share = in_model, .is_compiled = is_compiled},
           .fixes = {std::move(fix)}}};
}

}  // namespace stallwatch
