// Gives each of a job's models a short unique name: "model.onnx", then "other/model.onnx".
#pragma once

#include <format>
#include <map>
#include <string>

#include "events/model.hpp"

namespace stallwatch {

class ModelNames {
 public:
  // Call this once for each key from model_key.
  std::string name(const std::string& key) {
    const std::size_t mark = key.find(kModelMark, 1);
    const std::string path = key.substr(mark + 1);
    std::size_t slash = path.rfind('/');
    const auto is_anothers = [&] { return paths_.try_emplace(path.substr(slash + 1), path).first->second != path; };
    while (is_anothers() && slash != std::string::npos && slash > 0) slash = path.rfind('/', slash - 1);
    const std::string name = path.substr(slash + 1);
    return loads_[name]++ == 0 ? name : std::format("{} on {}", name, key.substr(1, mark - 1));
  }

 private:
  std::map<std::string, std::string> paths_;
  std::map<std::string, int> loads_;
};

}  // namespace stallwatch
