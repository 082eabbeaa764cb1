// Caches what `auto` measured for one model, runtime and machine in the user's cache folder.
#pragma once

#include "inference/model.hpp"

namespace stallwatch::inference {

// Cache errors are ignored, since they only cost another measurement.
class ProviderCache {
 public:
  ProviderCache(const ModelFile& file, const ModelOptions& options, std::span<const stallwatch_tensor> inputs);

  // Returns an empty list on a miss.
  [[nodiscard]] std::vector<Candidate> load() const;
  void store(const std::vector<Candidate>& candidates) const;

 private:
  std::filesystem::path path_;
};

}  // namespace stallwatch::inference
