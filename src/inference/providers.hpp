// Resolves execution providers by their short names, and adds them to a session.
#pragma once

#include <map>
#include <string>
#include <vector>

struct OrtSessionOptions;

namespace stallwatch::inference {

using ProviderOptions = std::map<std::string, std::string>;

// Returns "CUDAExecutionProvider" for "cuda". Throws ModelError for an unknown name.
std::string provider_named(std::string_view name);
// Resolves a comma-separated list. "auto" gives an empty list.
std::vector<std::string> providers_named(std::string_view names);

// Throws ModelError if the runtime lacks it, or its libraries do not load.
void append_provider(OrtSessionOptions* session, const std::string& provider, const ProviderOptions& options);

// Returns the provider, followed for TensorRT by CUDA, which takes the nodes that TensorRT cannot.
std::vector<std::string> with_fallback(const std::string& provider);

bool is_available(const std::string& provider, const ProviderOptions& options);

// This text marks the message for a provider whose libraries do not load.
inline constexpr const char* kUnavailable = " is not available: ";

}  // namespace stallwatch::inference
