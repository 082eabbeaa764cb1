// Execution providers, by the names that people use for them.
#pragma once

#include <map>
#include <string>
#include <vector>

struct OrtSessionOptions;

namespace stallwatch::inference {

using ProviderOptions = std::map<std::string, std::string>;

// "CUDAExecutionProvider" for "cuda". Throws ModelError for a name that no runtime has.
std::string provider_named(std::string_view name);
// Of names with commas between. Empty for "auto".
std::vector<std::string> providers_named(std::string_view names);

// Throws ModelError if the runtime lacks it, or its libraries do not load.
void append_provider(OrtSessionOptions* session, const std::string& provider, const ProviderOptions& options);

// It, and for TensorRT then CUDA, which takes the nodes that TensorRT cannot.
std::vector<std::string> with_backing(const std::string& provider);

bool is_available(const std::string& provider, const ProviderOptions& options);

// In the message of one whose libraries do not load.
inline constexpr const char* kUnavailable = " is not available: ";

}  // namespace stallwatch::inference
