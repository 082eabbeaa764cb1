// A server waits for requests, so only what makes requests wait can be blamed.
#include <ranges>
#include <set>

#include "analysis/facts/server.hpp"
#include "analysis/rules/rules.hpp"

namespace stallwatch {
namespace {

constexpr double kFullyBusy = 0.7;

bool is_backed_up(const Waiting& waiting) {
  return waiting.in_service >= kFullyBusy && waiting.waiting_p50_ms > waiting.service_p50_ms.value_or(0) / 2;
}

std::optional<Finding> find_busy_event_loop(const ServerReport& server, const StageReport& loop, double stretch_s) {
  const double own = loop.time.busy() - loop.time.core_wait - loop.time.gil;
  const bool is_late = own >= 0.05 && (server.blocking_line || server.lag_p99_ms >= 100);
  if (!is_late && (loop.time.busy() < kFullyBusy || own < loop.time.busy() / 2)) return std::nullopt;
  // The rest of a loaded loop's time is the framework's, which computes.
  const double held = server.blocking_line ? std::min(own, server.blocking_line->line.share * loop.time.busy()) : own;
  const bool computes = own - loop.time.computing < held / 2;
  const bool is_blocked = server.blocking_line || is_late || !computes;
  return Finding{.cause = computes ? Cause::stage_cpu : Cause::stage_wait,
                 .priority = is_blocked ? Priority::waste : Priority::bound,
                 .target = loop.name,
                 .lost_s = is_blocked ? held * stretch_s : 0,
                 .share = loop.time.busy(),
                 .evidence = BusyEventLoop{.is_blocked = is_blocked},
                 .line = server.blocking_line};
}

// The consumer is a coroutine, so no stage shows its time.
std::optional<Finding> find_slow_consumer(const ServerReport& server, double stretch_s) {
  const Waiting* worst = nullptr;
  for (const Waiting& queue : server.queues | std::views::filter(is_backed_up)) {
    if (worst == nullptr || queue.waiting_p50_ms > worst->waiting_p50_ms) worst = &queue;
  }
  const auto as_finding = [&](Cause cause, std::string target, const Waiting& waiting) {
    const double waiting_ms = waiting.waiting_p50_ms.value_or(0);
    return Finding{.cause = cause,
                   .target = std::move(target),
                   .lost_s = ratio(waiting_ms, waiting_ms + waiting.service_p50_ms.value_or(0)) * stretch_s,
                   .evidence = waiting};
  };
  if (worst != nullptr) return as_finding(Cause::stage_wait, worst->name.substr(worst->name.rfind('>') + 1), *worst);
  if (!server.requests || !is_backed_up(*server.requests)) return std::nullopt;
  return as_finding(Cause::lock, server.stage, *server.requests);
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

// Looks among those that the loop hands work to, or that compute. A heartbeat, a supervisor or a client serves nobody.
const StageReport* find_busiest_worker(const Measurements& measured, const ServerReport& server) {
  const auto fed = stages_fed_by(server.stage, measured.channels);
  const StageReport* busiest = nullptr;
  for (const StageReport& stage : measured.stages) {
    const bool works = stage.name != server.stage && (fed.contains(stage.name) || stage.time.computing >= kHardlyBusy);
    if (works && (busiest == nullptr || stage.time.busy() > busiest->time.busy())) busiest = &stage;
  }
  return busiest;
}

// Whether the finding on the stages, as for any pipeline, tells why requests wait.
bool do_stages_explain(const Finding& on_stages, const ServerReport& server, const StageReport* worker,
                       bool has_a_line) {
  const double loop_busy = server.busy_share.value_or(0);
  const double worker_busy = worker != nullptr ? worker->time.busy() : 0;
  const bool is_short_of_something = !is_general(on_stages.cause) && on_stages.cause != Cause::unknown &&
                                     std::max(worker_busy, loop_busy) >= kFullyBusy;
  if (is_short_of_something && !has_a_line) return true;
  if (worker == nullptr || worker_busy < std::max(0.5, loop_busy) || on_stages.stage != worker->name) return false;
  return worker_busy >= kFullyBusy || !server.requests || is_backed_up(*server.requests);
}

}  // namespace

Findings judge_server(const Facts& facts, Finding on_stages) {
  const ServerReport server = facts.measured.server.value_or(ServerReport{});
  const double stretch_s = seconds(facts.steady.covered_ns);
  const auto loop = std::ranges::find(facts.pipeline.stages, server.stage, &StageReport::name);
  if (loop == facts.pipeline.stages.end() || facts.steady.covered_ns < kShortestJudged) return {std::move(on_stages)};
  auto* limit = std::any_cast<StageLimit>(&on_stages.evidence);
  // With no event loop, what the accepting thread is busy with is a request, and it is judged as any stage.
  const bool has_a_loop = server.lag_p50_ms.has_value();
  if (!has_a_loop && loop->time.busy() >= kFullyBusy) {
    if (limit != nullptr) limit->serves_serially = on_stages.stage == server.stage;
    return {std::move(on_stages)};
  }
  auto finding = server.has_no_callers || !has_a_loop ? std::nullopt : find_busy_event_loop(server, *loop, stretch_s);
  const StageReport* worker = find_busiest_worker(facts.measured, server);
  if (server.is_beside_the_job || do_stages_explain(on_stages, server, worker, finding && finding->line)) {
    // Requests may queue before the stage's channel does, as they do for a pool's threads.
    if (limit != nullptr && !server.is_beside_the_job && server.requests && worker != nullptr)
      limit->delays_requests = is_backed_up(*server.requests) && on_stages.target == worker->name;
    if (!finding || finding->lost_s == 0) return {std::move(on_stages)};
    finding->priority = Priority::minor;
    return {std::move(on_stages), std::move(*finding)};
  }
  if (!finding && !server.has_no_callers) finding = find_slow_consumer(server, stretch_s);
  if (finding) {
    finding->confidence = stretch_s >= 1 ? Confidence::high : Confidence::low;
    return {std::move(*finding)};
  }
  const double busiest = std::max(worker != nullptr ? worker->time.busy() : 0, loop->time.busy());
  const bool is_idle = busiest < kHardlyBusy && (!server.requests || server.requests->in_service < kFullyBusy);
  return {{.cause = Cause::paced_source,
           .share = busiest,
           .evidence = ServerKeepsUp{.is_idle = is_idle},
           .confidence = Confidence::high}};
}

}  // namespace stallwatch
