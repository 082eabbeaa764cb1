// One ONNX Runtime session. Every function throws ModelError.
#pragma once

#include <atomic>

#include "inference/model_file.hpp"
#include "inference/providers.hpp"
#include "inference/runtime.hpp"
#include "inference/tensor.hpp"

namespace stallwatch::inference {

struct SessionSettings {
  std::vector<std::string> providers;
  std::map<std::string, ProviderOptions> provider_options;
  int threads = 0;  // 0 lets the runtime choose.
  bool spins = true;
  std::filesystem::path profile;  // The prefix of the profile's file name, or empty for no profile.
};

struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::map<std::string, std::string> metadata;
};

// The outputs of one run. Their names remain owned by the caller.
class Outputs {
 public:
  Outputs(std::span<OrtValue* const> values, std::span<const char* const> names, std::span<const Tensor> inputs);
  [[nodiscard]] const std::vector<stallwatch_tensor>& tensors() const { return tensors_; }

 private:
  struct Held {
    Owned<OrtValue> value;
    Shape shape;
    std::vector<char> bytes;
    std::vector<stallwatch_text> texts;
  };

  static void read_texts(Held& held);

  std::vector<Held> held_;
  std::vector<stallwatch_tensor> tensors_;
};

class Session {
 public:
  // Skips providers that are unavailable, as long as one remains.
  Session(const ModelFile& file, const SessionSettings& settings);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  [[nodiscard]] Signature signature() const;
  [[nodiscard]] Outputs run(std::span<const Tensor> inputs, std::span<const char* const> outputs) const;
  // Ends profiling, so that later runs pay nothing for it, and returns the profile's path.
  std::filesystem::path end_profile();

  std::vector<std::string> providers;    // These are the providers in use.
  std::vector<std::string> passed_over;  // Says why each of the other providers was skipped.
  std::vector<int> pool_threads;
  std::atomic<int> runs_in_flight = 0;  // The session's owner maintains this count.

 private:
  void choose_providers(OrtSessionOptions* options, const SessionSettings& settings);

  Owned<OrtSession> session_{nullptr, api().ReleaseSession};
};

}  // namespace stallwatch::inference
