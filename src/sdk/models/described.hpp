// A model's description in the form that the C ABI exposes.
#pragma once

#include <stallwatch/model.h>

#include <list>

#include "inference/model.hpp"

namespace stallwatch::sdk {

// This holds none of the model's sessions, so it may outlive them.
class Described {
 public:
  explicit Described(const inference::Model& model);
  Described(const Described&) = delete;
  Described& operator=(const Described&) = delete;

  const ModelDescription description;
  const std::shared_ptr<const inference::Signature> signature;
  stallwatch_model_info info{};

 private:
  // Points `list` at the converted values, and keeps them alive.
  void fill(auto& list, const auto& values, const auto& convert);

  std::list<std::shared_ptr<const void>> kept_;
};

}  // namespace stallwatch::sdk
