// The table of frameworks, and what is seen of each. `doctor` and the README list it.
#pragma once

#include <array>
#include <string_view>

namespace stallwatch {

struct KnownFramework {
  std::string_view module;
  std::string_view seen;  // It is empty for a framework that no hook follows.
};

inline constexpr auto kFrameworks = std::to_array<KnownFramework>({
    {"torch", "steps, phases, metrics, the loader, the GPU and profiles"},
    {"transformers", "Trainer's steps and metrics, and the tokens and latencies of generate"},
    {"accelerate", "steps, accumulation and metrics"},
    {"lightning", "steps, evaluations, checkpoints and metrics"},
    {"ultralytics", "steps, evaluations and metrics"},
    {"jax", "jitted steps, compiles, blocking reads, input and the loss"},
    {"keras", "the steps, epochs, metrics and input of fit and predict, on JAX and torch"},
    {"datasets", "each map and filter, with its rows and its cache"},
    {"joblib", "each Parallel call, with its tasks and pickling"},
    {"sklearn", "each search and ensemble that runs on joblib, with its fits"},
    {"onnxruntime", "each model's calls, providers and operators"},
    {"tensorflow"},
    {"vllm"},
    {"sglang"},
    {"llama_cpp"},
    {"ctranslate2"},
    {"paddle"},
    {"mxnet"},
    {"xgboost"},
    {"lightgbm"},
    {"catboost"},
    {"ray"},
    {"dask"},
    {"pyspark"},
});

}  // namespace stallwatch
