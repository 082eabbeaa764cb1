// Where a model's time went, from the nodes of its profile.
#pragma once

#include <span>
#include <string_view>

#include "analysis/facts/measurements.hpp"

namespace stallwatch {

inline constexpr std::string_view kProviderEnding = "ExecutionProvider";
// Every build lists it, and it runs no node here.
inline constexpr const char* kRemoteProvider = "AzureExecutionProvider";

// "CUDA"
std::string short_provider_name(std::string_view provider);

// Those of `providers` that are neither the CPU nor remote.
std::vector<std::string> accelerators_in(std::vector<std::string> providers);

Placement place(const ModelFacts& model, std::span<const NodeFacts> nodes);

// "nms (NonMaxSuppression)", or "3 Conv nodes"
std::string describe_node(const OperatorShare& node);

// "CUDA 88%, CPU 12%"
std::string describe_providers(const Placement& placement);

// "CPU, 2 threads, batch 8, 1 session"
std::string describe_config(const SessionConfig& setting);

}  // namespace stallwatch
