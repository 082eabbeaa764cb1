// The models that this process has loaded, and what a recorder is told of them.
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

  // Under a recorder it is a call. Throws ModelError.
  inference::Outputs run(std::span<const stallwatch_tensor> inputs, std::span<const char* const> wanted);
  // Once for each process and recording. Returns the name of the model's calls.
  stallwatch_name announce();

  const std::shared_ptr<const Described> described;

 private:
  std::shared_ptr<inference::Model> model_;
  pid_t loaded_by_ = getpid();
  std::atomic<std::uint64_t> announced_to_ = 0;
  std::atomic<stallwatch_name> name_ = 0;
};

// The one that is loaded already, if the file has not changed and the options are the same. Throws ModelError.
std::shared_ptr<Loaded> load(const char* path, const stallwatch_model_options& options);

std::vector<std::shared_ptr<Loaded>> list_loaded();

}  // namespace stallwatch::sdk
