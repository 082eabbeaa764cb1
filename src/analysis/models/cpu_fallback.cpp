// A model runs on the CPU, whole or in part, though an accelerator was asked for.
#include <algorithm>
#include <format>
#include <ranges>

#include "analysis/models/models.hpp"
#include "analysis/models/placement.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

std::string list_providers(const std::vector<std::string>& providers) {
  return join(providers | std::views::transform(short_provider_name) | std::ranges::to<std::vector>(), " or ");
}

std::string describe_nodes(const Placement& placement) {
  constexpr std::size_t kMostNamed = 3;
  std::vector<std::string> names;
  for (const OperatorShare& node : placement.fallback_nodes | std::views::take(kMostNamed)) {
    names.push_back(std::format("{} {}", describe_node(node), format_percent(node.time_share)));
  }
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

std::optional<Finding> find_cpu_fallback(const ModelReport& model) {
  constexpr double kWorthFixing = 0.1;
  const double share = model.placement.fallback_share.value_or(0);
  if (model.runs == 0 || share < kWorthFixing) return std::nullopt;
  Finding finding{.cause = "cpu_fallback", .target = model.name, .lost_s = share * model.total_ms / 1000};
  const auto in_use = accelerators_in(model.providers_in_use);
  if (in_use.empty()) {
    const std::string wanted = list_providers(accelerators_in(model.requested_providers));
    finding.summary = std::format("{} runs on the CPU, though {} was asked for.", model.name, wanted);
    finding.evidence = std::format("Its session has no provider but the CPU. {} took {}.",
                                   format_count(model.runs, "run"), format_duration(model.total_ms / 1000));
    finding.remedy = std::format(
        "Install an ONNX Runtime with {}, and its libraries. `stallwatch model --provider` tells what fails.", wanted);
    return finding;
  }
  finding.summary = std::format("{} spends {} of its time off {}: some of its nodes fell back to the CPU.", model.name,
                                format_percent(share), list_providers(in_use));
  finding.evidence = describe_nodes(model.placement);
  finding.remedy = std::format("Export the model with operators and types that {} has, or move those nodes out of it.",
                               list_providers(in_use));
  return finding;
}

}  // namespace stallwatch
