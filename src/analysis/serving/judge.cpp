// A server waits for requests, so only what makes requests wait can be blamed.
#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "analysis/serving/server.hpp"
#include "analysis/throughput.hpp"
#include "analysis/units.hpp"
#include "analysis/verdict.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr double kFullyBusy = 0.7;
constexpr double kLittle = 0.3;

std::string describe_waiting(const Waiting& waiting, const char* what) {
  return std::format("{} waited {} at p50 and {} at p99, and were served in {} and {}.", what,
                     format_milliseconds(waiting.waiting_p50_ms.value_or(0)),
                     format_milliseconds(waiting.waiting_p99_ms.value_or(0)),
                     format_milliseconds(*waiting.service_p50_ms), format_milliseconds(*waiting.service_p99_ms));
}

bool is_backed_up(const Waiting& waiting) {
  return waiting.in_service >= kFullyBusy && waiting.waiting_p50_ms > *waiting.service_p50_ms / 2;
}

std::optional<Finding> find_held_loop(const ServerReport& server, const StageReport& loop, double stretch_s) {
  const double own = loop.time.busy() - loop.time.core_wait - loop.time.gil;
  const bool is_blocked = own >= 0.05 && (server.blocking_line || server.lag_p99_ms >= 100);
  if (!is_blocked && (loop.time.busy() < kFullyBusy || own < loop.time.busy() / 2)) return std::nullopt;
  // The rest of a loaded loop's time is the framework's, which computes.
  const double held = server.blocking_line ? std::min(own, server.blocking_line->line.share * loop.time.busy()) : own;
  const bool computes = own - loop.time.computing < held / 2;
  Finding finding{.cause = computes ? "stage_cpu" : "stage_wait", .target = loop.name, .line = server.blocking_line};
  finding.evidence = std::format("It was busy for {} of the time, and ran {} late at p50 and {} at p99.",
                                 format_percent(loop.time.busy()), format_milliseconds(server.lag_p50_ms.value_or(0)),
                                 format_milliseconds(server.lag_p99_ms.value_or(0)));
  if (!server.blocking_line && !is_blocked && computes) {
    finding.summary = "The event loop sets the pace: it is busy with many short pieces of work.";
    finding.remedy = "Run more worker processes, or batch the requests.";
    return finding;
  }
  const std::string culprit = server.blocking_line ? server.blocking_line->line.place.function : "something on it";
  finding.lost_s = held * stretch_s;
  finding.summary = std::format("The event loop is blocked: {} {} without awaiting, and every other request waits.",
                                culprit, computes ? "computes" : "sleeps or waits");
  finding.remedy = computes ? "Move that call off the loop, with asyncio.to_thread or an executor."
                            : "Await an async version of that call, or move it off the loop with asyncio.to_thread.";
  return finding;
}

// The consumer is a coroutine, so no stage shows its time.
std::optional<Finding> find_slow_consumer(const ServerReport& server, double stretch_s) {
  const Waiting* worst = nullptr;
  for (const Waiting& queue : server.queues | std::views::filter(is_backed_up)) {
    if (worst == nullptr || queue.waiting_p50_ms > worst->waiting_p50_ms) worst = &queue;
  }
  const auto waiting_share = [](const Waiting& each) {
    return *each.waiting_p50_ms / (*each.waiting_p50_ms + *each.service_p50_ms);
  };
  if (worst != nullptr) {
    const std::string consumer = worst->name.substr(worst->name.rfind('>') + 1);
    return Finding{
        .cause = "stage_wait",
        .target = consumer,
        .lost_s = waiting_share(*worst) * stretch_s,
        .summary = std::format("{} sets the pace: items queue for it while it awaits something else.", consumer),
        .evidence = describe_waiting(*worst, "Its items"),
        .remedy = std::format("Start more tasks of {}, or have it take several items at once.", consumer)};
  }
  if (!server.requests || !is_backed_up(*server.requests)) return std::nullopt;
  return Finding{.cause = "lock",
                 .target = server.stage,
                 .lost_s = waiting_share(*server.requests) * stretch_s,
                 .summary = "Requests take turns at a lock, semaphore or pool, while no stage is busy.",
                 .evidence = describe_waiting(*server.requests, "They"),
                 .remedy = "Let more of them in at once, or hold it for less of each request."};
}

std::set<std::string> stages_fed_by(const std::string& loop, const std::vector<ChannelReport>& channels) {
  std::set<std::string> fed{loop};
  for (std::size_t known = 0; std::exchange(known, fed.size()) != fed.size();) {
    for (const ChannelReport& channel : channels) {
      if (std::ranges::any_of(channel.producers, [&](const std::string& stage) { return fed.contains(stage); }))
        fed.insert(channel.consumers.begin(), channel.consumers.end());
    }
  }
  return fed;
}

// Of those that the loop hands work to, or that compute. A heartbeat, a supervisor or a client serves nobody.
const StageReport* find_busiest_worker(const Report& report) {
  const auto fed = stages_fed_by(report.server->stage, report.channels);
  const StageReport* busiest = nullptr;
  for (const StageReport& stage : report.stages) {
    const bool works =
        stage.name != report.server->stage && (fed.contains(stage.name) || stage.time.computing >= kLittle);
    if (works && (busiest == nullptr || stage.time.busy() > busiest->time.busy())) busiest = &stage;
  }
  return busiest;
}

// As one that shows a job's metrics does.
bool serves_beside_the_job(const Report& report) {
  const ServerReport& server = *report.server;
  const auto limit = std::ranges::find(report.stages, report.verdict.stage, &StageReport::name);
  if (limit == report.stages.end() || limit->name == server.stage || limit->time.busy() < 0.5) return false;
  const bool is_a_job =
      limit->time.computing >= kLittle || (limit->items > 1 && !limit->background && server.stage != "main");
  return is_a_job && (!server.requests || server.requests->count * 20 < limit->items);
}

// Whether the verdict on the stages, as of any job, tells why requests wait.
bool do_stages_explain(const Report& report, const StageReport& loop, const StageReport* worker, bool has_a_line) {
  const Verdict& verdict = report.verdict;
  const double worker_busy = worker != nullptr ? worker->time.busy() : 0;
  const bool is_short_of_something = !verdict.cause.starts_with("stage_") && verdict.cause != "unknown" &&
                                     std::max(worker_busy, loop.time.busy()) >= kFullyBusy;
  if (is_short_of_something && !has_a_line) return true;
  if (worker_busy < std::max(0.5, loop.time.busy()) || verdict.stage != worker->name) return false;
  return worker_busy >= kFullyBusy || !report.server->requests || is_backed_up(*report.server->requests);
}

// But for a probe of its health. What holds the loop then makes nobody wait.
bool is_uncalled(const Report& report, const Totals& steady) {
  const auto& requests = report.server->requests;
  if (!requests) return std::ranges::contains(report.quality.hooks, "uvicorn");
  return count_requests(steady) < 5 && requests->in_service < 0.05;
}

Verdict keep_up(ServerReport& server, double busiest) {
  server.is_idle = busiest < kLittle && (!server.requests || server.requests->in_service < kFullyBusy);
  return {.cause = "paced_source",
          .summary = server.is_idle ? "The server is idle: it waits for requests."
                                    : "The server keeps up: requests come no faster.",
          .confidence = "high",
          .evidence = std::format("{}No stage was busy for more than {} of the time.",
                                  server.requests ? format_count(server.requests->count, "request") + " came. " : "",
                                  format_percent(busiest)),
          .remedy = "To find its limit, record it under more load."};
}

void count_throughput(Report& report, std::span<const Totals> steady_intervals, const Totals& steady) {
  const auto per_second = [](const Totals& totals) {
    return ratio(count_requests(totals), seconds(totals.covered_ns));
  };
  report.throughput = {.unit = "item",
                       .count = report.server->requests->count,
                       .per_s = count_requests(steady) > 0 ? Figure(per_second(steady)) : std::nullopt,
                       .relative_error = relative_error(steady_intervals, per_second)};
}

}  // namespace

void judge_server(Report& report, std::span<const Totals> steady_intervals, const Totals& steady) {
  ServerReport& server = *report.server;
  const double stretch_s = seconds(steady.covered_ns);
  const auto loop = std::ranges::find(report.stages, server.stage, &StageReport::name);
  if (loop == report.stages.end() || stretch_s < 0.2) return;
  const bool is_beside_the_job = serves_beside_the_job(report);
  if (server.requests && !is_beside_the_job) count_throughput(report, steady_intervals, steady);

  const bool has_no_callers = is_uncalled(report, steady) && loop->time.busy() < kLittle;
  // With no event loop, what the accepting thread is busy with is a request, and it is judged as any stage.
  const bool has_a_loop = server.lag_p50_ms.has_value();
  if (!has_a_loop && loop->time.busy() >= kFullyBusy) {
    if (report.verdict.cause == "stage_wait" && report.verdict.stage == server.stage) {
      replace_remedy(report,
                     "The server takes one request at a time. Serve each in a thread, with ThreadingHTTPServer or "
                     "ThreadingMixIn, so that the waits overlap.");
    }
    return;
  }
  auto finding = has_no_callers || !has_a_loop ? std::nullopt : find_held_loop(server, *loop, stretch_s);
  const StageReport* worker = find_busiest_worker(report);
  if (is_beside_the_job || do_stages_explain(report, *loop, worker, finding && finding->line)) {
    if (finding && finding->lost_s > 0) report.findings.push_back(*finding);
    if (!is_beside_the_job && server.requests && is_backed_up(*server.requests) && worker != nullptr &&
        report.verdict.target == worker->name) {
      // They may queue before its channel does, as for a pool's threads.
      report.verdict.evidence =
          std::format("{} It was busy for {} of the time.", describe_waiting(*server.requests, "Requests"),
                      format_percent(worker->time.busy()));
    }
    return;
  }
  if (!finding && !has_no_callers) finding = find_slow_consumer(server, stretch_s);
  if (has_no_callers && !server.requests) report.throughput.reset();
  const Verdict on_stages = report.verdict;
  report.verdict = finding ? verdict_of(*finding, stretch_s >= 1 ? "high" : "low")
                           : keep_up(server, std::max(worker != nullptr ? worker->time.busy() : 0, loop->time.busy()));
  if (finding && finding->target == server.stage) report.verdict.stage = server.stage;
  report.verdict.from_s = on_stages.from_s;
  report.verdict.to_s = on_stages.to_s;
  report.findings.clear();
  if (finding && finding->lost_s > 0) report.findings = {*finding};
}

}  // namespace stallwatch
