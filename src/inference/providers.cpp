#include "inference/providers.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <ranges>

#include "analysis/facts/placement.hpp"
#include "base/text.hpp"
#include "inference/runtime.hpp"

namespace stallwatch::inference {
namespace {

constexpr std::array kKnown{"CPU",  "CUDA",    "Tensorrt", "OpenVINO", "ROCM",    "MIGraphX", "Dnnl",
                            "CANN", "Xnnpack", "QNN",      "WebGpu",   "VitisAI", "CoreML",   "NvTensorRTRTX"};

std::string offered() {
  return join(runtime().providers | std::views::filter([](const auto& name) { return name != kRemoteProvider; }) |
                  std::views::transform(short_provider_name) | std::ranges::to<std::vector>(),
              ", ");
}

struct Pairs {
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

// Several providers have an options struct that is created, filled and appended in the same way.
template <class Options>
OrtStatus* append_with(OrtSessionOptions* session, const Pairs& pairs, OrtStatus* (*create)(Options**), auto update,
                       auto append, void (*release)(Options*)) {
  Options* options = nullptr;
  if (OrtStatus* failure = create(&options)) return failure;
  const Owned<Options> owner(options, release);
  if (OrtStatus* failure = update(options, pairs.keys.data(), pairs.values.data(), pairs.keys.size())) return failure;
  return append(session, options);
}

OrtStatus* append(OrtSessionOptions* session, const std::string& name, const Pairs& pairs) {
  const OrtApi& ort = api();
  if (name == "CUDA") {
    return append_with(session, pairs, ort.CreateCUDAProviderOptions, ort.UpdateCUDAProviderOptions,
                       ort.SessionOptionsAppendExecutionProvider_CUDA_V2, ort.ReleaseCUDAProviderOptions);
  }
  if (name == "Tensorrt") {
    return append_with(session, pairs, ort.CreateTensorRTProviderOptions, ort.UpdateTensorRTProviderOptions,
                       ort.SessionOptionsAppendExecutionProvider_TensorRT_V2, ort.ReleaseTensorRTProviderOptions);
  }
  if (name == "ROCM") {
    return append_with(session, pairs, ort.CreateROCMProviderOptions, ort.UpdateROCMProviderOptions,
                       ort.SessionOptionsAppendExecutionProvider_ROCM, ort.ReleaseROCMProviderOptions);
  }
  if (name == "Dnnl") {
    return append_with(session, pairs, ort.CreateDnnlProviderOptions, ort.UpdateDnnlProviderOptions,
                       ort.SessionOptionsAppendExecutionProvider_Dnnl, ort.ReleaseDnnlProviderOptions);
  }
  if (name == "CANN") {
    return append_with(session, pairs, ort.CreateCANNProviderOptions, ort.UpdateCANNProviderOptions,
                       ort.SessionOptionsAppendExecutionProvider_CANN, ort.ReleaseCANNProviderOptions);
  }
  if (name == "OpenVINO") {
    return ort.SessionOptionsAppendExecutionProvider_OpenVINO_V2(session, pairs.keys.data(), pairs.values.data(),
                                                                 pairs.keys.size());
  }
  const std::string known_as = name == "Xnnpack" ? "XNNPACK" : name == "WebGpu" ? "WebGPU" : name;
  return ort.SessionOptionsAppendExecutionProvider(session, known_as.c_str(), pairs.keys.data(), pairs.values.data(),
                                                   pairs.keys.size());
}

}  // namespace

std::string provider_named(std::string_view name) {
  std::string wanted = lowercase(name);
  if (wanted.ends_with(lowercase(kProviderEnding))) wanted.resize(wanted.size() - kProviderEnding.size());
  if (wanted == "trt") wanted = "tensorrt";
  for (const char* known : kKnown) {
    if (lowercase(known) == wanted) return known + std::string(kProviderEnding);
  }
  for (const std::string& provider : runtime().providers) {
    if (lowercase(short_provider_name(provider)) == wanted) return provider;
  }
  throw ModelError(STALLWATCH_PROVIDER_UNAVAILABLE,
                   std::format("unknown provider '{}'; ONNX Runtime {} offers {}", name, runtime().version, offered()));
}

std::vector<std::string> providers_named(std::string_view names) {
  std::vector<std::string> providers;
  for (const std::string_view name : split(names, ", ")) {
    if (lowercase(name) != "auto") providers.push_back(provider_named(name));
  }
  return providers;
}

void append_provider(OrtSessionOptions* session, const std::string& provider, const ProviderOptions& options) {
  if (provider == kCpuProvider) return;  // The CPU is always present, as the last provider.
  const std::string name = short_provider_name(provider);
  if (!std::ranges::contains(runtime().providers, provider)) {
    throw ModelError(STALLWATCH_PROVIDER_UNAVAILABLE,
                     std::format("ONNX Runtime {} at {} was built without {}; it offers {}", runtime().version,
                                 runtime().path, name, offered()));
  }
  Pairs pairs;
  for (const auto& [key, value] : options) {
    pairs.keys.push_back(key.c_str());
    pairs.values.push_back(value.c_str());
  }
  check(append(session, name, pairs), STALLWATCH_PROVIDER_UNAVAILABLE, name + kUnavailable);
}

std::vector<std::string> with_fallback(const std::string& provider) {
  const std::string cuda = provider_named("cuda");
  if (provider == provider_named("tensorrt") && std::ranges::contains(runtime().providers, cuda))
    return {provider, cuda};
  return {provider};
}

bool is_available(const std::string& provider, const ProviderOptions& options) {
  OrtSessionOptions* session = nullptr;
  check(api().CreateSessionOptions(&session));
  try {
    append_provider(Owned<OrtSessionOptions>(session, api().ReleaseSessionOptions).get(), provider, options);
    return true;
  } catch (const ModelError&) {
    return false;
  }
}

}  // namespace stallwatch::inference
