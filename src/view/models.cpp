#include "view/models.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "analysis/facts/placement.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kMostShown = 3;

std::string format_time(const Figure& milliseconds) {
  return milliseconds ? format_milliseconds(*milliseconds) : "unknown";
}
std::string format_time(std::optional<Nanos> time) {
  return format_time(time.transform([](Nanos ns) { return ratio(ns, kMillisecond); }));
}

void add_each(Lines& lines, std::string_view label, const Lines& texts, Style style) {
  for (const std::string& text : texts) add_labelled(lines, std::exchange(label, ""), text, 4, style);
}

void add_tensors(Lines& lines, std::string_view label, const std::vector<DeclaredTensor>& tensors, Style style) {
  for (const DeclaredTensor& tensor : tensors)
    add_labelled(lines, std::exchange(label, ""), tensor.name + ": " + tensor.text, 3, style);
}

Lines describe_nodes(const std::vector<OperatorShare>& nodes) {
  constexpr std::size_t kMostNodes = 8;
  Lines lines;
  for (const OperatorShare& node : nodes | std::views::take(kMostNodes)) {
    lines.push_back(std::format("{} in {}, giving {}", format_percent(node.time_share), describe_node(node),
                                format_mebibytes(mib_of_bytes(node.bytes))));
  }
  if (nodes.size() > kMostNodes) lines.push_back(std::format("and {} more: see --json", nodes.size() - kMostNodes));
  return lines;
}

Lines describe_candidates(const ModelDescription& model) {
  Lines lines;
  for (const auto& [provider, run_ns, refusal] : model.candidates) {
    lines.push_back(std::format("{}: {}{}{}", short_provider_name(provider), run_ns ? format_time(run_ns) : "",
                                run_ns && !refusal.empty() ? ", but " : "", refusal));
  }
  if (model.is_choice_remembered) lines.emplace_back("(as measured before)");
  return lines;
}

}  // namespace

std::string describe_operators(const Placement& placement) {
  constexpr std::size_t kMostOperators = 5;
  std::vector<std::string> parts;
  for (const OperatorShare& each : placement.operators | std::views::take(kMostOperators)) {
    if (each.time_share < 0.01) break;
    const std::string where = placement.providers.size() > 1 ? " on " + short_provider_name(each.provider) : "";
    parts.push_back(std::format("{}{} {}", each.op, where, format_percent(each.time_share)));
  }
  return join(parts, ", ");
}

Lines describe_models(const std::vector<ModelReport>& models) {
  Lines lines;
  for (const ModelReport& model : models) {
    if (model.placement.providers.empty() || model.runs == 0 || lines.size() == kMostShown) continue;
    lines.push_back(std::format("{} at p50, {} at p99, {}: {}", format_time(model.p50_ms), format_time(model.p99_ms),
                                describe_providers(model.placement), model.name));
  }
  return lines;
}

std::string render_text(const ModelDescription& model, Style style) {
  Lines lines{
      style(Ink::bold, printable(std::format("{}, {}, on ONNX Runtime {}", model.facts.name,
                                             format_mebibytes(mib_of_bytes(model.bytes)), model.runtime_version)))};
  add_tensors(lines, "Inputs", model.inputs, style);
  add_tensors(lines, "Outputs", model.outputs, style);
  for (const char* label = "Metadata"; const auto& [key, value] : model.metadata)
    add_labelled(lines, std::exchange(label, ""), std::format("{}: {}", key, value), 1, style);
  if (model.sample_rate) add_labelled(lines, "Audio", std::format("{} Hz", *model.sample_rate), 1, style);
  lines.emplace_back();
  add_each(lines, "Auto", describe_candidates(model), style);
  add_labelled(lines, "Runs on", describe_providers(model.placement), 2, style);
  add_each(lines, "Left out", model.passed_over, style);
  add_each(lines, "Fell back", describe_nodes(model.placement.fallback_nodes), style);
  add_each(lines, "Copies", describe_nodes(model.placement.copies), style);
  add_labelled(lines, "Operators", describe_operators(model.placement), 2, style);
  add_labelled(lines, "Time",
               std::format("load {}, first run {}, then {}", format_time(model.facts.load_ns),
                           format_time(model.facts.first_run_ns), format_time(model.steady_ns)),
               1, style);
  add_labelled(lines, "Fed with", join(model.warm_up_inputs, "; "), 3, style);
  return join_lines(lines);
}

}  // namespace stallwatch
