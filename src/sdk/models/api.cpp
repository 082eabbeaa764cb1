// Implements model.h. No exception escapes these functions.
#include <algorithm>

#include "sdk/models/loaded.hpp"

struct stallwatch_model {
  std::atomic<std::shared_ptr<stallwatch::sdk::Loaded>> loaded;
  std::shared_ptr<const stallwatch::sdk::Described> described;
};

namespace {

using namespace stallwatch;
using inference::ModelError;

struct Failure : stallwatch_error {
  explicit Failure(ModelError cause) : stallwatch_error{}, error(std::move(cause)) {
    code = error.code;
    message = error.what();
    name = error.name.c_str();
    expected = error.expected.c_str();
    given = error.given.c_str();
  }

  ModelError error;
};

struct Results : stallwatch_outputs {
  inference::Outputs outputs;
  std::shared_ptr<const inference::Signature> names;
};

constinit stallwatch_error out_of_memory{STALLWATCH_INFERENCE_FAILED, "out of memory", "", "", ""};

stallwatch_error* attempt(const auto& work) noexcept try {
  try {
    work();
    return nullptr;
  } catch (const ModelError& error) {
    return new Failure(error);
  } catch (const std::exception& error) {
    return new Failure(ModelError(STALLWATCH_INFERENCE_FAILED, error.what()));
  }
} catch (const std::bad_alloc&) {
  return &out_of_memory;
}

}  // namespace

void stallwatch_error_free(stallwatch_error* error) noexcept {
  if (error != &out_of_memory) delete static_cast<Failure*>(error);
}

const char* stallwatch_type_name(stallwatch_type type) noexcept { return inference::name_of(type); }

int stallwatch_tensor_to_floats(const stallwatch_tensor* tensor, float* into) noexcept {
  if (!inference::is_number(tensor->type)) return 0;
  stallwatch_error* error = attempt([&] {
    std::ranges::transform(inference::read_numbers(*tensor), into,
                           [](double value) { return static_cast<float>(value); });
  });
  const int has_written = error == nullptr ? 1 : 0;
  stallwatch_error_free(error);
  return has_written;
}

void stallwatch_runtime_hint(const char* path) noexcept {
  if (path != nullptr) stallwatch_error_free(attempt([&] { inference::hint_at_runtime(path); }));
}

stallwatch_error* stallwatch_runtime_providers(const stallwatch_text** names, size_t* count) noexcept {
  return attempt([&] {
    static const auto* const texts = [] {
      auto all = std::make_unique<std::vector<stallwatch_text>>();
      for (const std::string& name : inference::runtime().providers) all->emplace_back(name.c_str(), name.size());
      return all.release();
    }();
    *names = texts->data();
    *count = texts->size();
  });
}

stallwatch_error* stallwatch_model_load(const char* path, const stallwatch_model_options* options,
                                        stallwatch_model** model) noexcept {
  *model = nullptr;
  return attempt([&] {
    const auto loaded =
        sdk::load(path != nullptr ? path : "", options != nullptr ? *options : stallwatch_model_options{});
    *model = std::make_unique<stallwatch_model>(loaded, loaded->described).release();
  });
}

const stallwatch_model_info* stallwatch_model_describe(const stallwatch_model* model) noexcept {
  return &model->described->info;
}

int stallwatch_model_is_loaded(const stallwatch_model* model) noexcept {
  return model != nullptr && model->loaded.load() ? 1 : 0;
}

void stallwatch_model_unload(stallwatch_model* model) noexcept {
  if (model != nullptr) model->loaded.store(nullptr);
}

void stallwatch_model_free(stallwatch_model* model) noexcept { delete model; }

void stallwatch_model_list(void (*see)(const stallwatch_model_info*, void*), void* context) noexcept {
  stallwatch_error_free(attempt([&] {
    for (const auto& loaded : sdk::list_loaded()) see(&loaded->described->info, context);
  }));
}

stallwatch_error* stallwatch_model_run(stallwatch_model* model, const stallwatch_tensor* inputs, size_t input_count,
                                       const char* const* wanted, size_t wanted_count,
                                       stallwatch_outputs** outputs) noexcept {
  *outputs = nullptr;
  return attempt([&] {
    const auto loaded = model != nullptr ? model->loaded.load() : nullptr;
    if (!loaded)
      throw ModelError(STALLWATCH_NOT_LOADED,
                       (model != nullptr ? model->described->description.path : "the model") + " is not loaded");
    auto results = std::make_unique<Results>(
        stallwatch_outputs{}, loaded->run({inputs, input_count}, {wanted, wanted_count}), model->described->signature);
    results->tensors = results->outputs.tensors().data();
    results->count = results->outputs.tensors().size();
    *outputs = results.release();
  });
}

void stallwatch_outputs_free(stallwatch_outputs* outputs) noexcept { delete static_cast<Results*>(outputs); }
