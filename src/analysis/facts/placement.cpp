#include "analysis/facts/placement.hpp"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

void add(OperatorShare& share, const NodeFacts& nodes, Nanos all_ns) {
  share.op = nodes.op;
  share.provider = nodes.provider;
  share.nodes += nodes.count;
  share.total_ms += ratio(nodes.time_ns, kMillisecond);
  share.time_share += ratio(nodes.time_ns, all_ns);
  share.bytes += nodes.bytes;
}

}  // namespace

std::string short_provider_name(std::string_view provider) {
  return std::string(provider.substr(0, provider.rfind(kProviderEnding)));
}

std::vector<std::string> accelerators_in(std::vector<std::string> providers) {
  std::erase_if(providers, [](const std::string& name) { return name == kCpuProvider || name == kRemoteProvider; });
  return providers;
}

Placement place(const ModelFacts& model, std::span<const NodeFacts> nodes) {
  Placement placement;
  // The CPU takes every node, so what is named after it was never meant to run.
  const auto before_the_cpu = std::ranges::find(model.requested, kCpuProvider);
  const bool wants_more =
      !accelerators_in(model.requested.empty() ? model.in_use : std::vector(model.requested.begin(), before_the_cpu))
           .empty();
  Nanos all_ns = 0;
  for (const NodeFacts& each : nodes) all_ns += each.time_ns;

  std::map<std::string, OperatorShare> providers;
  std::map<std::pair<std::string, std::string>, OperatorShare> operators;
  Nanos fallen_ns = 0;
  for (const NodeFacts& each : nodes) {
    add(providers[each.provider], each, all_ns);
    add(operators.try_emplace({each.op, each.provider}, each.op).first->second, each, all_ns);
    if (!each.is_copy() && (!wants_more || each.provider != kCpuProvider || each.is_trivial != 0)) continue;
    fallen_ns += each.time_ns;
    add((each.is_copy() ? placement.copies : placement.fallback_nodes).emplace_back(each.name), each, all_ns);
  }
  for (const auto& [name, share] : providers)
    placement.providers.emplace_back(name, share.nodes, all_ns > 0 ? Figure(share.time_share) : std::nullopt);
  placement.operators = operators | std::views::values | std::ranges::to<std::vector>();
  if (all_ns > 0) placement.fallback_share = ratio(fallen_ns, all_ns);

  const auto accelerators = accelerators_in(model.in_use);
  if (!model.in_use.empty() && accelerators.empty()) {
    if (placement.providers.empty()) placement.providers.emplace_back(kCpuProvider);
    placement.providers.front().time_share = 1;
    placement.fallback_share = wants_more ? 1 : 0;
  } else if (nodes.empty()) {
    for (const std::string& name : model.in_use) placement.providers.emplace_back(name);
  }
  std::ranges::stable_sort(placement.providers, std::greater{}, &ProviderShare::time_share);
  for (auto* list : {&placement.operators, &placement.fallback_nodes, &placement.copies})
    std::ranges::stable_sort(*list, std::greater{}, &OperatorShare::time_share);
  return placement;
}

std::string describe_node(const OperatorShare& node) {
  return node.name.empty() ? format_count(node.nodes, node.op + " node") : node.name + " (" + node.op + ")";
}

std::string describe_providers(const Placement& placement) {
  std::vector<std::string> parts;
  parts.reserve(placement.providers.size());
  for (const auto& [name, nodes, share] : placement.providers)
    parts.push_back(short_provider_name(name) + (share ? ' ' + format_percent(*share) : ""));
  return join(parts, ", ");
}

std::string describe_config(const SessionConfig& setting) {
  return std::format("{}, {}, batch {}, {}", short_provider_name(setting.provider),
                     format_count(setting.threads, "thread"), setting.batch, format_count(setting.sessions, "session"));
}

}  // namespace stallwatch
