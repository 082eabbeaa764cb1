// Describes a loaded model. A value that was not measured is empty.
#pragma once

#include <stallwatch/model.h>

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch {

struct Dimension {
  std::optional<std::int64_t> size;  // This is empty for a free dimension.
  std::string name;
};

struct TensorInfo {
  std::string name;
  stallwatch_type type{};
  std::string type_name;
  std::vector<Dimension> shape;
};

// The time taken by one provider, operator type or node.
struct Share {
  std::string name;
  std::string op;
  std::string provider;
  std::optional<std::int64_t> nodes;
  std::optional<double> time_share;
  std::int64_t bytes = 0;
};

struct ProviderTrial {
  std::string provider;
  std::optional<double> run_ms;
  std::string refusal;  // Says why the provider was rejected, or is empty.
};

struct ModelInfo {
  std::string path;
  std::string runtime_version;
  std::string provider;
  std::vector<std::string> requested_providers;
  std::vector<TensorInfo> inputs, outputs;
  std::map<std::string, std::string> metadata;
  std::optional<int> sample_rate;
  std::optional<double> load_ms, first_run_ms, steady_ms, fallback_share;
  std::vector<Share> providers, operators, fallback_nodes, copies;
  std::vector<ProviderTrial> candidates;
  bool is_choice_remembered = false;
  bool pools_first_token = false;
};

namespace detail {

inline std::optional<double> known(double value) { return std::isnan(value) ? std::nullopt : std::optional(value); }
inline std::optional<std::int64_t> known(std::int64_t value) { return value < 0 ? std::nullopt : std::optional(value); }

inline std::string read(stallwatch_text text) { return {text.data, text.size}; }
inline Share read(const stallwatch_share& share) {
  return {share.name, share.op, share.provider, known(share.nodes), known(share.time_share), share.bytes};
}
inline ProviderTrial read(const stallwatch_candidate& each) {
  return {each.provider, known(each.run_ms), each.refusal};
}
inline TensorInfo read(const stallwatch_tensor_info& raw) {
  TensorInfo tensor{raw.name, raw.type, raw.type_name, {}};
  for (std::size_t i = 0; i < raw.rank; ++i) tensor.shape.push_back({known(raw.shape[i].size), raw.shape[i].name});
  return tensor;
}

template <class List>
auto read_all(const List& list) {
  std::vector<decltype(read(*list.items))> all;
  all.reserve(list.count);
  for (std::size_t i = 0; i < list.count; ++i) all.push_back(read(list.items[i]));
  return all;
}

inline ModelInfo read(const stallwatch_model_info& raw) {
  std::map<std::string, std::string> metadata;
  for (std::size_t i = 0; i < raw.metadata_keys.count; ++i)
    metadata[read(raw.metadata_keys.items[i])] = read(raw.metadata_values.items[i]);
  return {raw.path,
          raw.runtime_version,
          raw.provider,
          read_all(raw.requested_providers),
          read_all(raw.inputs),
          read_all(raw.outputs),
          std::move(metadata),
          raw.sample_rate > 0 ? std::optional(raw.sample_rate) : std::nullopt,
          known(raw.load_ms),
          known(raw.first_run_ms),
          known(raw.steady_ms),
          known(raw.fallback_share),
          read_all(raw.providers),
          read_all(raw.operators),
          read_all(raw.fallback_nodes),
          read_all(raw.copies),
          read_all(raw.candidates),
          raw.is_choice_remembered != 0,
          raw.pools_first_token != 0};
}

}  // namespace detail
}  // namespace stallwatch
