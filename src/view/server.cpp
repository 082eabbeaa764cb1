#include "view/server.hpp"

#include <ranges>

#include "base/text.hpp"

namespace stallwatch {
namespace {

std::string format_quantiles(Figure p50, Figure p99) {
  return p50.transform(format_milliseconds).value_or("unknown") + " / " +
         p99.transform(format_milliseconds).value_or("unknown");
}

std::string describe_waiting(const Waiting& waiting) {
  return (waiting.waiting_p50_ms ? "wait " + format_quantiles(waiting.waiting_p50_ms, waiting.waiting_p99_ms) + ", "
                                 : "") +
         "service " + format_quantiles(waiting.service_p50_ms, waiting.service_p99_ms);
}

}  // namespace

Lines describe_server(const std::optional<ServerReport>& server) {
  if (!server) return {};
  Lines lines;
  if (server->lag_p50_ms) lines.push_back("the loop's lag " + format_quantiles(server->lag_p50_ms, server->lag_p99_ms));
  if (server->requests) lines.push_back("requests " + describe_waiting(*server->requests));
  for (const Waiting& queue : server->queues | std::views::take(2))
    lines.push_back(describe_waiting(queue) + ": " + queue.name);
  if (!lines.empty()) lines.front().insert(0, "at p50 / p99: ");
  return lines;
}

}  // namespace stallwatch
