// Messages about servers and the models that they run.
#include <ranges>

#include "analysis/facts/placement.hpp"
#include "view/messages/messages.hpp"

namespace stallwatch {
namespace {

Explanation explain_event_loop(const Finding& finding, const ServerReport& server, bool is_blocked) {
  const std::string evidence = std::format(
      "It was busy for {} of the time, and ran {} late at p50 and {} at p99.", format_percent(finding.share),
      format_milliseconds(server.lag_p50_ms.value_or(0)), format_milliseconds(server.lag_p99_ms.value_or(0)));
  if (!is_blocked) {
    return {"The event loop is the bottleneck: it is busy with many short pieces of work.", evidence,
            "Run more worker processes, or batch the requests."};
  }
  const bool computes = finding.cause == Cause::stage_cpu;
  return {std::format("The event loop is blocked: {} {} without awaiting, and every other request waits.",
                      finding.line ? finding.line->line.place.function : "something on it",
                      computes ? "computes" : "sleeps or waits"),
          evidence,
          computes ? "Move that call off the loop, with asyncio.to_thread or an executor."
                   : "Await an async version of that call, or move it off the loop with asyncio.to_thread."};
}

std::string list_providers(const std::vector<std::string>& providers) {
  return join(providers | std::views::transform(short_provider_name) | std::ranges::to<std::vector>(), " or ");
}

std::string describe_fallback_nodes(const Placement& placement) {
  constexpr std::size_t kMostNamed = 3;
  std::vector<std::string> names;
  for (const OperatorShare& node : placement.fallback_nodes | std::views::take(kMostNamed))
    names.push_back(std::format("{} {}", describe_node(node), format_percent(node.time_share)));
  std::string text = names.empty() ? "" : "On the CPU: " + join(names, ", ") + ".";
  OperatorShare copies;
  for (const OperatorShare& copy : placement.copies) {
    copies.nodes += copy.nodes;
    copies.bytes += copy.bytes;
    copies.time_share += copy.time_share;
  }
  if (copies.nodes == 0) return text;
  return std::format("{} Copies to and from the device take {}: {} in each run, of {}.", text,
                     format_percent(copies.time_share), copies.nodes, format_mebibytes(mib_of_bytes(copies.bytes)));
}

}  // namespace

std::string describe_waiting(const Waiting& waiting, std::string_view who) {
  const auto ms = [](const Figure& figure) { return format_milliseconds(figure.value_or(0)); };
  return std::format("{} waited {} at p50 and {} at p99, and were served in {} and {}.", who,
                     ms(waiting.waiting_p50_ms), ms(waiting.waiting_p99_ms), ms(waiting.service_p50_ms),
                     ms(waiting.service_p99_ms));
}

std::optional<Explanation> explain_server(const Finding& finding, const Report& report) {
  if (!report.server) return std::nullopt;
  const ServerReport& server = *report.server;
  if (const auto* loop = finding.get_if<BusyEventLoop>()) return explain_event_loop(finding, server, loop->is_blocked);
  if (const auto* keeps_up = finding.get_if<ServerKeepsUp>()) {
    return {{keeps_up->is_idle ? "The server is idle: it waits for requests."
                               : "The server keeps up with the requests that it gets.",
             std::format("{}No stage was busy for more than {} of the time.",
                         server.requests ? format_count(server.requests->count, "request") + " came. " : "",
                         format_percent(finding.share)),
             "To find its limit, record it under more load."}};
  }
  const auto* waiting = finding.get_if<Waiting>();
  if (waiting == nullptr) return std::nullopt;
  if (finding.cause == Cause::lock) {
    return {{"Requests queue at a lock, semaphore or pool, while no stage is busy.", describe_waiting(*waiting, "They"),
             "Let more of them in at once, or hold it for less of each request."}};
  }
  const std::string consumer = finding.target.value_or("");
  return {{std::format("{} is the bottleneck: items queue for it while it awaits something else.", consumer),
           describe_waiting(*waiting, "Its items"),
           std::format("Start more tasks of {}, or have it take several items at once.", consumer)}};
}

std::optional<Explanation> explain_costliest_operator(const Finding& finding, const Report& report) {
  if (finding.get_if<CostliestOperator>() == nullptr) return std::nullopt;
  const ModelReport& model = report.models.front();
  const OperatorShare& costliest = model.placement.operators.front();
  return {{std::format("{} spends {} of its time in {}, on {}.", model.name, format_percent(costliest.time_share),
                       costliest.op, short_provider_name(costliest.provider)),
           std::format("That is {}, over {}.", format_count(costliest.nodes, "node"),
                       format_count(model.profiled_runs, "profiled run")),
           "`stallwatch bench MODEL.onnx` searches for the best threads, batch size and provider."}};
}

Explanation explain_cpu_fallback(const Finding& finding, const Report& /*report*/) {
  const auto& model = finding.get<ModelReport>();
  const std::string in_use = list_providers(accelerators_in(model.providers_in_use));
  if (in_use.empty()) {
    const std::string wanted = list_providers(accelerators_in(model.requested_providers));
    return {std::format("{} runs on the CPU, though {} was asked for.", model.name, wanted),
            std::format("Its session has no provider but the CPU. {} took {}.", format_count(model.runs, "run"),
                        format_duration(model.total_ms / 1000)),
            std::format(
                "Install an ONNX Runtime with {}, and its libraries. `stallwatch model --provider` shows what fails.",
                wanted)};
  }
  return {std::format("{} spends {} of its time off {}: some of its nodes fell back to the CPU.", model.name,
                      format_percent(finding.share), in_use),
          describe_fallback_nodes(model.placement),
          std::format("Export the model with operators and types that {} has, or move those nodes out of it.", in_use)};
}

}  // namespace stallwatch
