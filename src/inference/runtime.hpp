// The user's own ONNX Runtime, opened once and never closed.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <vector>

#include "inference/error.hpp"

namespace stallwatch::inference {

struct Runtime {
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  OrtAllocator* allocator = nullptr;
  OrtMemoryInfo* host_memory = nullptr;
  std::string version;
  std::string path;
  std::vector<std::string> providers;  // that it was built with, which does not mean that they load
};

// A library or its folder. Has no effect once a runtime is open.
void hint_at_runtime(const std::string& path);

// Throws ModelError.
const Runtime& runtime();
inline const OrtApi& api() { return *runtime().api; }

// Throws ModelError with that code, unless `status` is null.
void check(OrtStatus* status, stallwatch_error_code code = STALLWATCH_INFERENCE_FAILED, std::string_view lead = {});

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Frees it.
std::string take_text(char* text);

}  // namespace stallwatch::inference
