// One of ONNX Runtime's sessions. Each function throws ModelError.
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
  int threads = 0;  // 0: the runtime's choice
  bool spins = true;
  std::filesystem::path profile;  // how the profile's name begins; empty for none
};

struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::map<std::string, std::string> metadata;
};

// What a run gave. The names are the caller's.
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
  // Providers that cannot be had are passed over, as long as one is left.
  Session(const ModelFile& file, const SessionSettings& settings);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  [[nodiscard]] Signature signature() const;
  [[nodiscard]] Outputs run(std::span<const Tensor> inputs, std::span<const char* const> outputs) const;
  // Returns the profile's path. Later runs pay nothing for it.
  std::filesystem::path end_profile();

  std::vector<std::string> providers;    // in use
  std::vector<std::string> passed_over;  // why each other one is not
  std::vector<int> pool_threads;
  std::atomic<int> runs_in_flight = 0;  // for its owner to count

 private:
  void choose_providers(OrtSessionOptions* options, const SessionSettings& settings);

  Owned<OrtSession> session_{nullptr, api().ReleaseSession};
};

}  // namespace stallwatch::inference
