// ONNX models in C++17, on the ONNX Runtime that is installed. docs/models.md is its manual.
#pragma once

#include <stallwatch/model_info.hpp>
#include <stallwatch/outputs.hpp>

namespace stallwatch {

// An input with an empty name is matched to the model's inputs by position.
struct Input {
  std::string name;
  Tensor tensor;
};

struct ModelOptions {
  std::string provider = "auto";                    // This may also be comma-separated provider names.
  std::map<std::string, std::string> options = {};  // These apply to the first provider.
  int threads = 0;                                  // 0 uses every available core.
  int sessions = 1;
  bool spin = true;
  bool warm_up = true;
  std::vector<Input> warm_up_inputs = {};
  std::map<std::string, std::int64_t> sizes = {};  // The sizes of free dimensions in synthetic warm-up inputs.
  std::string task = {};                           // A hint for "auto": "vision", "text" or "audio".
  int sample_rate = 0;
  std::int64_t most_unpacked_bytes = 0;
};

// A thread-safe handle to a model. Copies refer to the same model. Functions throw a subclass of ModelError.
class Model {
 public:
  explicit Model(const std::string& path, const ModelOptions& options = {}) {
    std::vector<stallwatch_provider_option> provider_options;
    std::vector<stallwatch_dimension> sizes;
    provider_options.reserve(options.options.size());
    sizes.reserve(options.sizes.size());
    for (const auto& [key, value] : options.options) provider_options.push_back({nullptr, key.c_str(), value.c_str()});
    for (const auto& [name, size] : options.sizes) sizes.push_back({name.c_str(), size});
    const std::vector<stallwatch_tensor> inputs = views_of(options.warm_up_inputs);
    const stallwatch_model_options raw{options.provider.c_str(),
                                       provider_options.data(),
                                       provider_options.size(),
                                       options.threads,
                                       options.sessions,
                                       static_cast<std::uint8_t>(!options.spin),
                                       static_cast<std::uint8_t>(!options.warm_up),
                                       inputs.data(),
                                       inputs.size(),
                                       sizes.data(),
                                       sizes.size(),
                                       options.task.c_str(),
                                       options.sample_rate,
                                       options.most_unpacked_bytes};
    stallwatch_model* handle = nullptr;
    detail::check(stallwatch_model_load(path.c_str(), &raw, &handle));
    handle_.reset(handle, stallwatch_model_free);
    info_ = std::make_shared<ModelInfo>(detail::read(*stallwatch_model_describe(handle)));
  }

  // If `wanted` is empty, returns every output that is a tensor.
  [[nodiscard]] Outputs run(const std::vector<Input>& inputs, const std::vector<std::string>& wanted = {}) const {
    const std::vector<stallwatch_tensor> views = views_of(inputs);
    std::vector<const char*> names(wanted.size());
    std::transform(wanted.begin(), wanted.end(), names.begin(), [](const std::string& name) { return name.c_str(); });
    stallwatch_outputs* raw = nullptr;
    detail::check(stallwatch_model_run(handle_.get(), views.data(), views.size(), names.data(), names.size(), &raw));
    const std::shared_ptr<stallwatch_outputs> owner(raw, stallwatch_outputs_free);
    std::vector<Outputs::Named> tensors;
    tensors.reserve(raw->count);
    for (std::size_t i = 0; i < raw->count; ++i)
      tensors.push_back({raw->tensors[i].name, Tensor(raw->tensors[i], owner)});
    return {std::move(tensors), mask_in(inputs), *info_};
  }
  [[nodiscard]] Outputs run(std::initializer_list<Input> inputs, const std::vector<std::string>& wanted = {}) const {
    return run(std::vector(inputs), wanted);
  }
  // Runs a model that has one input, or that takes audio.
  [[nodiscard]] Outputs run(Tensor input) const { return run({Input{"", std::move(input)}}); }

  [[nodiscard]] const ModelInfo& info() const { return *info_; }
  [[nodiscard]] bool is_loaded() const { return stallwatch_model_is_loaded(handle_.get()) != 0; }
  // Runs in progress finish, and later ones throw NotLoaded.
  void unload() { stallwatch_model_unload(handle_.get()); }

 private:
  static std::vector<stallwatch_tensor> views_of(const std::vector<Input>& inputs) {
    std::vector<stallwatch_tensor> views(inputs.size());
    std::transform(inputs.begin(), inputs.end(), views.begin(),
                   [](const Input& input) { return input.tensor.view(input.name.c_str()); });
    return views;
  }

  [[nodiscard]] std::vector<float> mask_in(const std::vector<Input>& inputs) const {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if ((inputs[i].name.empty() ? info_->inputs[i].name : inputs[i].name) == "attention_mask")
        return inputs[i].tensor.floats();
    }
    return {};
  }

  std::shared_ptr<stallwatch_model> handle_;
  std::shared_ptr<const ModelInfo> info_;
};

inline std::vector<ModelInfo> loaded_models() {
  std::vector<ModelInfo> all;
  stallwatch_model_list([](const stallwatch_model_info* info,
                           void* into) { static_cast<std::vector<ModelInfo>*>(into)->push_back(detail::read(*info)); },
                        &all);
  return all;
}

// Returns the providers that the runtime was built with. One may still lack a library that it needs.
inline std::vector<std::string> providers() {
  struct {
    const stallwatch_text* items;
    std::size_t count;
  } names{};
  detail::check(stallwatch_runtime_providers(&names.items, &names.count));
  return detail::read_all(names);
}

}  // namespace stallwatch
