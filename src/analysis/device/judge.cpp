#include "analysis/device/judge.hpp"

#include <algorithm>
#include <format>

#include "analysis/device/rules.hpp"
#include "analysis/units.hpp"
#include "analysis/verdict.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr std::array<const char*, kIdles> kIdleWords{
    "for input",  "after synchronizing", "for launches",    "for other host work",
    "for copies", "in pauses",           "for other ranks", "between queued kernels"};

std::string describe_time(const DeviceView& view) {
  std::vector<std::string> reasons;
  for (std::size_t why = 0; why < kIdles; ++why) {
    if (view.shares.idle[why] >= 0.02) reasons.push_back(format_percent(view.shares.idle[why]) + ' ' + kIdleWords[why]);
  }
  return std::format("{} was busy {} of the time{}.", view.label, format_percent(view.shares.busy),
                     reasons.empty() ? "" : ", and idle " + join(reasons, ", "));
}

// The host's time costs nothing while the device has work. Returns what is left of a loss that was seen on the host.
std::optional<double> exposed_share(const Finding& finding, const DeviceView& view) {
  const std::string& cause = finding.cause;
  const DeviceShares& shares = view.shares;
  if (cause == "startup" || cause == "evaluation" || cause == "checkpoint") return std::nullopt;
  if (!view.timed)
    return cause == "slow_rank" || cause == "communication" ? std::nullopt : std::optional(1 - shares.busy);
  if (cause == "input" || cause == "worker_restart") return shares.idle_for(Idle::input);
  if (cause.starts_with("stage_")) return shares.idle_for(Idle::host);
  if (cause == "gc" || cause == "recompile") return shares.idle_for(Idle::pause);
  return cause == "communication" ? shares.idle_for(Idle::exchange) : 1 - shares.busy;
}

void keep_what_is_exposed(std::vector<Finding>& findings, const DeviceView& view) {
  std::erase_if(findings, [&](Finding& finding) {
    const auto share = exposed_share(finding, view);
    if (share) finding.lost_s = std::min(finding.lost_s, *share * view.length_s);
    return share && *share < (view.timed ? 0.1 : 1 - kSaturated);
  });
}

// With the driver's figure alone, a stage that spins on its device looks as if it computed. But some stage must be
// waiting while the device works, and it may be that only the limiting one is busy for long enough.
bool may_be_spinning(const Report& report, const DeviceView& view) {
  if (view.timed || view.shares.busy < 0.5 || !report.verdict.cause.starts_with("stage_")) return false;
  return std::ranges::none_of(report.stages, [&](const StageReport& stage) {
    const bool shows_its_waits = stage.time.device > 0.02;
    return shows_its_waits ||
           (stage.name != report.verdict.stage && stage.carries_items && stage.time.busy() >= 0.8 * view.shares.busy);
  });
}

Verdict blame_the_device(const DeviceView& view, const Report& report, const Totals& whole) {
  Verdict verdict{
      .cause = "device",
      .target = "gpu",
      .summary = std::format("The GPU sets the pace: it is busy {} of the time.", format_percent(view.shares.busy)),
      .evidence = describe_time(view),
      .worth_trying = find_things_to_try(view, report, whole)};
  if (!view.timed) {
    verdict.evidence =
        view.shares.busy >= kSaturated
            ? "That is the driver's figure: some kernel ran, however little of the GPU it used. --kernels shows which."
            : "That is the driver's figure. The host may work or wait in the rest; --kernels would tell.";
  }
  verdict.remedy = verdict.worth_trying.empty() ? "To go faster, use a compiled or smaller model, or a faster GPU."
                                                : "Worth trying: " + join(verdict.worth_trying, "; ") + '.';
  return verdict;
}

StageReport as_stage(const DeviceView& view, const Report& report) {
  StageReport stage{
      .name = "gpu", .replicas = std::ssize(view.others) + 1, .sampled = !view.timed, .carries_items = true};
  stage.exec_share = view.shares.busy * static_cast<double>(stage.replicas);
  stage.starved_share = 1 - view.shares.busy;
  stage.time = {.computing = view.shares.busy, .starved = 1 - view.shares.busy};
  if (report.throughput && report.throughput->per_s) {
    stage.items = report.throughput->count;
    stage.exec_ms_per_item = stage.busy_ms_per_item = 1000 * view.shares.busy / *report.throughput->per_s;
  }
  return stage;
}

// Whether the host's finding is the deeper cause of the device's.
bool explains(const Finding& hosts, const Finding& devices) {
  constexpr std::array kWhyInputIsLate{"worker_restart", "slow_rank", "cpu_quota", "oversubscription"};
  if (devices.cause == "input") return std::ranges::contains(kWhyInputIsLate, hosts.cause);
  return hosts.cause == devices.cause && !devices.cause.starts_with("stage_");
}

void revise_findings(Report& report, const DeviceView& view, const DeviceRecords& records, bool is_spinning) {
  const Verdict& host = report.verdict;
  std::vector<Finding>& findings = report.findings;
  keep_what_is_exposed(findings, view);
  if (is_spinning) std::erase_if(findings, [](const Finding& finding) { return finding.cause.starts_with("stage_"); });

  // Outside training, the host's own analysis knows which stage leaves the device idle, and why.
  const bool host_names_it = records.loop == nullptr && host.stage && host.cause != "unknown" && host.cause != "device";
  const double left_idle =
      view.timed ? view.shares.idle_for(Idle::host) + view.shares.idle_for(Idle::input) : 1 - view.shares.busy;
  if (view.timed && records.loop == nullptr) findings.clear();
  if (host_names_it && !is_spinning && findings.empty() && left_idle >= 0.2)
    findings.push_back(finding_of(host, left_idle * view.length_s));

  for (Finding& loss : view.timed ? find_device_losses(view, records) : std::vector<Finding>{}) {
    if (host_names_it && loss.cause.starts_with("stage_")) continue;
    if (std::ranges::any_of(findings, [&](const Finding& known) { return explains(known, loss); })) continue;
    std::erase_if(findings, [&](const Finding& known) { return known.cause == loss.cause; });
    findings.push_back(std::move(loss));
  }
  if (auto throttling = find_throttling(view)) findings.push_back(std::move(*throttling));
  std::ranges::stable_sort(findings, std::greater{}, &Finding::lost_s);
}

Verdict revise_verdict(const Report& report, const DeviceView& view, const Totals& whole, bool is_spinning) {
  const char* confidence = view.is_sure ? "high" : "low";
  const double busy = view.shares.busy;
  Verdict verdict = report.verdict;
  if (!report.findings.empty()) {
    if (report.findings.front().summary != verdict.summary) verdict = verdict_of(report.findings.front(), confidence);
    if (view.timed) verdict.confidence = confidence;
    verdict.evidence += std::format(" {} was busy {} of the time.", view.label, format_percent(busy));
  } else if (busy >= (view.timed ? 0.5 : kSaturated) || is_spinning || verdict.cause == "device") {
    verdict = blame_the_device(view, report, whole);
    verdict.confidence = busy >= 0.7 ? confidence : "low";
  } else {
    if (view.timed && verdict.cause == "unknown")
      verdict.summary = "No verdict: the GPU is mostly idle, but for no one reason.";
    verdict.evidence += (verdict.evidence.empty() ? "" : " ") + describe_time(view);
    if (verdict.confidence == "high") verdict.confidence = "low";
  }
  return verdict;
}

std::string limiting_stage(const Verdict& verdict, const Report& report) {
  if (verdict.cause == "device" || verdict.cause == "gpu_throttle") return "gpu";
  const auto target = std::ranges::find(report.stages, verdict.target, &StageReport::name);
  return target != report.stages.end() ? target->name : report.verdict.stage.value_or("gpu");
}

}  // namespace

void judge_devices(Report& report, const DeviceRecords& records) {
  const auto view = view_devices(records);
  if (!view) return;
  const bool is_spinning = may_be_spinning(report, *view);
  revise_findings(report, *view, records, is_spinning);
  Verdict verdict = revise_verdict(report, *view, records.whole, is_spinning);
  if (!verdict.stage && verdict.cause != "unknown") verdict.stage = limiting_stage(verdict, report);
  const bool has_stretch = report.verdict.to_s > 0;
  verdict.from_s = has_stretch ? report.verdict.from_s : seconds(view->totals.begin_ns);
  verdict.to_s = has_stretch ? report.verdict.to_s : seconds(view->totals.end_ns);
  report.verdict = std::move(verdict);
  if (!std::ranges::contains(report.stages, "gpu", &StageReport::name))
    report.stages.push_back(as_stage(*view, report));
}

}  // namespace stallwatch
