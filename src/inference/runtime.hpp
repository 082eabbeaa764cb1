// Loads the user's own ONNX Runtime once, and never unloads it.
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
  std::vector<std::string> providers;  // The runtime was built with these, which does not mean that they load.
};

// Suggests a library or its folder. This has no effect once a runtime is loaded.
void hint_at_runtime(const std::string& path);

// Loads the runtime on first use. Throws ModelError.
const Runtime& runtime();
inline const OrtApi& api() { return *runtime().api; }

// Throws ModelError with that code, unless `status` is null.
void check(OrtStatus* status, stallwatch_error_code code = STALLWATCH_INFERENCE_FAILED, std::string_view lead = {});

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Copies a string that the runtime allocated, and frees it.
std::string take_text(char* text);

}  // namespace stallwatch::inference
