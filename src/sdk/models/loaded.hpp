// The registry of this process's loaded models, which also describes them to the recorder.
#pragma once

#include <unistd.h>

#include "sdk/models/described.hpp"

namespace stallwatch::sdk {

class Loaded {
 public:
  explicit Loaded(std::shared_ptr<inference::Model> model);
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded();

  // Runs the model, and records that as a call if a recorder is attached. Throws ModelError.
  inference::Outputs run(std::span<const stallwatch_tensor> inputs, std::span<const char* const> wanted);
  // Describes the model to the recorder once per process and recording. Returns the name of the model's calls.
  stallwatch_name announce();

  const std::shared_ptr<const Described> described;

 private:
  std::shared_ptr<inference::Model> model_;
  pid_t loaded_by_ = getpid();
  std::atomic<std::uint64_t> announced_to_ = 0;
  std::atomic<stallwatch_name> name_ = 0;
};

// Returns the already loaded model if the file and the options are unchanged, and otherwise loads it. Throws
// ModelError.
std::shared_ptr<Loaded> load(const char* path, const stallwatch_model_options& options);

std::vector<std::shared_ptr<Loaded>> list_loaded();

}  // namespace stallwatch::sdk
