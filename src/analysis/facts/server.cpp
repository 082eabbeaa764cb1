#include "analysis/facts/server.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/facts/hot_lines.hpp"
#include "analysis/facts/steady.hpp"
#include "analysis/units.hpp"
#include "events/serving.hpp"

namespace stallwatch {
namespace {

// Those in the domain, of any name if none is given.
RangeTotals gather(const Totals& totals, std::string_view domain, std::string_view name = {}) {
  RangeTotals all;
  for (const RangeTotals& range : totals.ranges) {
    if (range.domain != domain || (!name.empty() && range.name != name)) continue;
    all.name = range.name;
    all.count += range.count;
    all.total_ns += range.total_ns;
    all.durations.merge(range.durations);
  }
  return all;
}

Figure quantile_ms(const RangeTotals& range, double share) {
  // Timings come in whole microseconds.
  return range.durations.quantile_ns(share).transform(
      [](double ns) { return ns < kMicrosecond / 2.0 ? 0 : ns / kMillisecond; });
}

Waiting describe(const RangeTotals& waiting, const RangeTotals& service, Figure in_service) {
  return {.name = waiting.name,
          .count = std::max(waiting.count, service.count),
          .waiting_p50_ms = quantile_ms(waiting, 0.5),
          .waiting_p99_ms = quantile_ms(waiting, 0.99),
          .service_p50_ms = quantile_ms(service, 0.5),
          .service_p99_ms = quantile_ms(service, 0.99),
          .in_service = service.count > 0 ? in_service : std::nullopt};
}

Intervals between_those(Intervals intervals, const auto& counts) {
  const auto first = std::ranges::find_if(intervals, counts);
  return first == intervals.end() ? Intervals{}
                                  : Intervals(first, std::ranges::find_last_if(intervals, counts).begin() + 1);
}

std::int64_t count_work(const Totals& interval) {
  std::int64_t work = count_requests(interval);
  for (const LinkTotals& link : interval.links) work += link.gets;
  for (const StageTotals& stage : interval.stages) work += stage.calls;
  return work;
}

std::optional<ServerReport> measure_server(const Measurements& measured, const Totals& whole, const Totals& steady) {
  const RangeTotals lag = gather(steady, kLoopLag);
  ServerReport server{
      .stage = gather(whole, kLoopLag).name, .lag_p50_ms = quantile_ms(lag, 0.5), .lag_p99_ms = quantile_ms(lag, 0.99)};
  if (server.stage.empty()) server.stage = gather(whole, kListening).name;
  if (server.stage.empty()) return std::nullopt;
  if (const auto stage = std::ranges::find(measured.stages, server.stage, &StageReport::name);
      stage != measured.stages.end())
    server.busy_share = stage->time.busy();
  const auto in_service = [&](std::string_view domain, std::string_view name) {
    return ratio(gather(steady, domain, name).total_ns, steady.covered_ns);
  };
  if (count_requests(whole) > 0)
    server.requests =
        describe(gather(whole, kRequestWaiting), gather(whole, kRequestService), in_service(kRequestService, {}));
  for (const RangeTotals& range : whole.ranges) {
    if (range.domain != kQueueWaiting) continue;
    Waiting& queue = server.queues.emplace_back(
        describe(range, gather(whole, kQueueService, range.name), in_service(kQueueBusy, range.name)));
    // A hot queue has only some of its items timed, which give its quantiles but not its sum.
    const auto channel = std::ranges::find(measured.channels, range.name, &ChannelReport::name);
    if (channel == measured.channels.end() || channel->gets <= queue.count) continue;
    if (10 * queue.count < 9 * channel->gets) queue.in_service.reset();
    queue.count = channel->gets;
  }
  constexpr double kLate = 20;  // milliseconds
  const auto line =
      hottest_line(steady, server.stage, [&](const LineTotals& row) { return row.stage == server.stage; });
  if (!line || !server.lag_p50_ms) return server;
  const bool fills_the_loop = server.busy_share >= 0.7 && line->line.share >= 0.5;
  const bool makes_it_late = server.lag_p99_ms >= kLate && line->line.share >= 0.3;
  if ((fills_the_loop || makes_it_late) && line->line.place.function != "<module>") server.blocking_line = line;
  return server;
}

bool serves_beside_the_job(const ServerReport& server, const StageReport& bottleneck) {
  if (bottleneck.name == server.stage || bottleneck.time.busy() < 0.5) return false;
  const bool is_a_job = bottleneck.time.computing >= kHardlyBusy ||
                        (bottleneck.items > 1 && !bottleneck.background && server.stage != "main");
  return is_a_job && (!server.requests || server.requests->count * 20 < bottleneck.items);
}

}  // namespace

std::int64_t count_requests(const Totals& totals) { return gather(totals, kRequestService).count; }

Intervals serving_part(Intervals intervals) {
  constexpr std::size_t kEnoughToTrim = 4;
  const auto listens = [](const Totals& interval) {
    return std::ranges::any_of(interval.ranges, [](const RangeTotals& range) {
      return range.domain == kLoopLag || range.domain == kListening;
    });
  };
  Intervals listening = between_those(intervals, listens);
  if (listening.size() >= kEnoughToTrim) listening = listening.subspan(1);  // it holds the end of the start-up
  // A probe of its health, long before the load, does not begin the stretch.
  const auto work = listening | std::views::transform(count_work) | std::ranges::to<std::vector>();
  const std::int64_t all = std::ranges::fold_left(work, std::int64_t{0}, std::plus{});
  std::size_t begin = 0;
  std::size_t end = work.size();
  for (std::int64_t cut = 0; begin < end && (cut += work[begin]) * 30 <= all;) ++begin;
  for (std::int64_t cut = 0; begin < end && (cut += work[end - 1]) * 30 <= all;) --end;
  const Intervals loaded = listening.subspan(begin, end - begin);
  if (all < 5 || loaded.empty() || loaded.back().end_ns - loaded.front().begin_ns < kSecond / 2) return listening;
  return loaded.size() >= 2 * kEnoughToTrim ? loaded.subspan(1, loaded.size() - 2) : loaded;
}

void add_server(Measurements& measured, const Facts& facts) {
  measured.server = measure_server(measured, facts.whole, facts.steady);
  if (!measured.server || measured.training || facts.steady.covered_ns < kShortestJudged) return;
  ServerReport& server = *measured.server;
  const bool is_uncalled = server.requests ? count_requests(facts.steady) < 5 && server.requests->in_service < 0.05
                                           : std::ranges::contains(measured.quality.hooks, "uvicorn");
  server.has_no_callers = is_uncalled && server.busy_share < kHardlyBusy;
  server.is_beside_the_job = facts.limit && serves_beside_the_job(server, facts.limit->stage);
  if (server.is_beside_the_job) return;
  if (server.has_no_callers) measured.throughput.reset();
  if (!server.requests) return;
  const auto per_second = [](const Totals& totals) {
    return ratio(count_requests(totals), seconds(totals.covered_ns));
  };
  measured.throughput = {.unit = "item",
                         .count = server.requests->count,
                         .per_s = count_requests(facts.steady) > 0 ? Figure(per_second(facts.steady)) : std::nullopt};
}

}  // namespace stallwatch
