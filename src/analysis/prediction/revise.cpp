#include "analysis/prediction/revise.hpp"

#include <format>

#include "analysis/prediction/candidates.hpp"
#include "analysis/verdict.hpp"

namespace stallwatch {
namespace {

using replay::ChangeKind;
using replay::Resource;

// The best single change by that lever; of that name, if one is given.
const Replayed* best_by(const std::vector<Replayed>& tried, ChangeKind kind, const std::string& name = "") {
  const auto best = std::ranges::find_if(tried, [&](const Replayed& each) {
    return each.changes.size() == 1 && each.changes[0].kind == kind && (name.empty() || each.changes[0].name == name);
  });
  return best != tried.end() ? &*best : nullptr;
}

double gain_of(const Replayed* replayed) { return replayed != nullptr ? replayed->speedup() : 1; }

void set_workers(std::string& remedy, const std::string& setting, std::string_view workers) {
  const std::size_t at = remedy.find("Set " + setting + '=');
  if (at == std::string::npos) return;
  const std::size_t number = remedy.find('=', at) + 1;
  remedy.replace(number, remedy.find(' ', number) - number, workers);
}

void drop_workers(std::string& remedy, const std::string& setting) {
  if (remedy.starts_with("Set " + setting + '='))
    remedy = "Make the loading cheaper, or do it once ahead of training. More workers would not help here.";
}

bool gains_nothing_from_replicas(const Report& report, const std::string& stage) {
  return std::ranges::any_of(report.no_gain, [&](const Prediction& each) {
    return each.changes.size() == 1 && each.changes[0].starts_with(stage + ".replicas=");
  });
}

// The stage that sends it an item and waits for the result before it sends the next.
const StageReport* find_lockstep_sender(const Report& report, const std::string& stage) {
  const auto is_empty_between = [&](const std::string& from, const std::string& to) {
    return std::ranges::any_of(report.channels, [&](const ChannelReport& channel) {
      return channel.mean_depth < 0.1 && std::ranges::contains(channel.producers, from) &&
             std::ranges::contains(channel.consumers, to);
    });
  };
  const auto sender = std::ranges::find_if(report.stages, [&](const StageReport& each) {
    return each.name != stage && each.time.starved > 0.5 && is_empty_between(each.name, stage) &&
           is_empty_between(stage, each.name);
  });
  return sender != report.stages.end() ? &*sender : nullptr;
}

}  // namespace

Proof prove_cause(const Verdict& verdict, const Predictor& predictor, const std::vector<Replayed>& tried) {
  constexpr double kWorthNaming = 1.15;
  Proof proof{.stage = verdict.stage.value_or("")};
  for (const auto& [key, share] : predictor.demands()) {
    if (key.first == Resource::pace && share > 0.95 && (tried.empty() || tried.front().speedup() < kLeastGain))
      return {.stage = key.second, .cause = "paced_source"};
  }
  double best_stage = gain_of(best_by(tried, ChangeKind::speed, proof.stage));
  const double to_beat = kLeastGain * best_stage;
  for (const std::string& stage : predictor.vocabulary().stages) {
    const double gain = gain_of(best_by(tried, ChangeKind::speed, stage));
    if (gain <= std::max(to_beat, best_stage)) continue;
    proof.stage = stage;
    best_stage = gain;
  }
  // What is shared is to blame if freeing it gains a third as much as the best stage would at twice the speed.
  const std::array<std::pair<const char*, const Replayed*>, 4> shared{
      {{"lock", best_by(tried, ChangeKind::without, "lock")},
       {"gil", best_by(tried, ChangeKind::without, "gil")},
       {"cores", best_by(tried, ChangeKind::cores)},
       {"small_buffer", best_by(tried, ChangeKind::capacity)}}};
  for (const auto& [cause, freed] : shared) {
    if (freed == nullptr) continue;
    if (freed->speedup() < kLeastGain) proof.ruled_out.emplace_back(cause);
    if (freed->speedup() < std::max({kWorthNaming, (2 + best_stage) / 3, kLeastGain * proof.speedup})) continue;
    proof.cause = cause;
    proof.target = freed->changes[0].name;
    proof.remedy = freed->prediction.wording;
    proof.speedup = freed->speedup();
  }
  return proof;
}

void agree_with_fixes(Report& report, const Setup& setup) {
  constexpr double kWorthFixing = 1.25;
  const bool has_phases = report.training && !report.training->by_rank.empty();
  for (const Prediction& fix : report.fixes) {
    const bool overlaps = fix.changes.size() == 1 && fix.changes[0].starts_with("overlap=");
    if (overlaps && report.findings.empty() && !has_phases && fix.gain && fix.gain->speedup >= kWorthFixing) {
      report.verdict.remedy = std::format("Run {}, with a thread that works ahead: now they take turns.", fix.wording);
      report.findings = {finding_of(report.verdict, fix.gain->saves_s)};
    }
    if (!fix.is_setting || fix.changes.size() != 1 || !fix.gain) continue;
    if (report.findings.empty() && !report.training && fix.gain->speedup >= kWorthFixing)
      report.findings = {finding_of(report.verdict, fix.gain->saves_s)};
    const std::string_view change = fix.changes[0];
    if (!change.starts_with("loader.replicas=")) continue;
    const std::string_view workers = change.substr(change.find('=') + 1);
    set_workers(report.verdict.remedy, setup.workers_setting, workers);
    for (Finding& finding : report.findings) set_workers(finding.remedy, setup.workers_setting, workers);
  }
  if (const std::string stage = report.verdict.stage.value_or("");
      report.verdict.cause.starts_with("stage_") && gains_nothing_from_replicas(report, stage)) {
    if (const StageReport* sender = find_lockstep_sender(report, stage)) {
      replace_remedy(report, std::format("{} waits for each result before it sends the next item, so more replicas of "
                                         "{} would idle. Submit several items so that they overlap, then collect them.",
                                         sender->name, stage));
    }
  }
  if (gains_nothing_from_replicas(report, "loader")) {
    drop_workers(report.verdict.remedy, setup.workers_setting);
    for (Finding& finding : report.findings) drop_workers(finding.remedy, setup.workers_setting);
  }
}

}  // namespace stallwatch
