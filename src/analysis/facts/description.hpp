// All that is known of a model once it is loaded.
#pragma once

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

struct DeclaredTensor {
  std::string name;
  std::string type;
  std::string text;                                         // "float32 [batch, 384]"
  std::vector<std::pair<std::int64_t, std::string>> shape;  // each size, or -1, with its name
};

// A provider that `auto` tried.
struct Candidate {
  std::string provider;
  std::optional<Nanos> run_ns;
  std::string refusal;  // why it cannot be chosen; empty if it can
};

struct ModelDescription {
  std::string path;
  std::int64_t bytes = 0;
  std::string runtime_version;
  std::vector<DeclaredTensor> inputs;
  std::vector<DeclaredTensor> outputs;
  NamedValues metadata;
  std::optional<std::int64_t> sample_rate;
  bool pools_first_token = false;
  ModelFacts facts;
  std::vector<std::string> passed_over;  // why providers that were asked for are not in use
  std::vector<Candidate> candidates;
  bool is_choice_remembered = false;
  std::vector<std::string> warm_up_inputs;
  std::string warm_up_error;
  std::optional<Nanos> steady_ns;
  std::vector<NodeFacts> nodes;
  Placement placement;
};

}  // namespace stallwatch
