#include "sdk/models/described.hpp"

#include <cmath>
#include <ranges>

#include "analysis/units.hpp"

namespace stallwatch::sdk {
namespace {

double milliseconds(std::optional<Nanos> time) { return time ? ratio(*time, kMillisecond) : NAN; }

stallwatch_text text_of(const std::string& text) { return {.data = text.c_str(), .size = text.size()}; }

stallwatch_share share_of_operator(const OperatorShare& share) {
  return {share.name.c_str(), share.op.c_str(), share.provider.c_str(), share.nodes, share.time_share, share.bytes};
}

stallwatch_share share_of_provider(const ProviderShare& share) {
  return {share.name.c_str(), "", share.name.c_str(), share.nodes.value_or(-1), share.time_share.value_or(NAN), 0};
}

}  // namespace

void Described::fill(auto& list, const auto& values, const auto& convert) {
  const auto items = std::make_shared<std::vector<std::remove_cvref_t<decltype(*list.items)>>>();
  for (const auto& value : values) items->push_back(convert(value));
  list.items = items->data();
  list.count = items->size();
  kept_.push_back(items);
}

Described::Described(const inference::Model& model) : description(model.description), signature(model.signature) {
  info.path = description.path.c_str();
  info.runtime_version = description.runtime_version.c_str();
  info.provider = description.facts.in_use.front().c_str();
  info.sample_rate = static_cast<std::int32_t>(description.sample_rate.value_or(0));
  info.is_choice_remembered = description.is_choice_remembered ? 1 : 0;
  info.pools_first_token = description.pools_first_token ? 1 : 0;
  info.load_ms = milliseconds(description.facts.load_ns);
  info.first_run_ms = milliseconds(description.facts.first_run_ns);
  info.steady_ms = milliseconds(description.steady_ns);
  info.fallback_share = description.placement.fallback_share.value_or(NAN);

  const auto declare = [&](const inference::TensorSpec& spec) {
    struct {
      const stallwatch_dimension* items;
      std::size_t count;
    } shape{};
    fill(shape, spec.shape, [](const auto& each) { return stallwatch_dimension{each.name.c_str(), each.size}; });
    return stallwatch_tensor_info{spec.name.c_str(), spec.type, spec.type_name.c_str(), shape.count, shape.items};
  };
  fill(info.inputs, signature->inputs, declare);
  fill(info.outputs, signature->outputs, declare);
  fill(info.providers, description.placement.providers, share_of_provider);
  fill(info.operators, description.placement.operators, share_of_operator);
  fill(info.fallback_nodes, description.placement.fallback_nodes, share_of_operator);
  fill(info.copies, description.placement.copies, share_of_operator);
  fill(info.candidates, description.candidates, [](const Candidate& each) {
    return stallwatch_candidate{each.provider.c_str(), milliseconds(each.run_ns), each.refusal.c_str()};
  });
  fill(info.requested_providers, description.facts.requested, text_of);
  fill(info.metadata_keys, description.metadata | std::views::keys, text_of);
  fill(info.metadata_values, description.metadata | std::views::values, text_of);
}

}  // namespace stallwatch::sdk
