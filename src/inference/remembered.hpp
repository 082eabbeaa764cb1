// What `auto` measured for one model, runtime and machine, kept in the user's cache folder.
#pragma once

#include "inference/model.hpp"

namespace stallwatch::inference {

// A cache that cannot be read or written only costs the measuring again.
class RememberedChoice {
 public:
  RememberedChoice(const ModelFile& file, const ModelOptions& options, std::span<const stallwatch_tensor> inputs);

  // Empty if there is nothing.
  [[nodiscard]] std::vector<Candidate> recall() const;
  void keep(const std::vector<Candidate>& candidates) const;

 private:
  std::filesystem::path path_;
};

}  // namespace stallwatch::inference
