#include "inference/session.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "timeline/inference.hpp"

namespace stallwatch::inference {
namespace {

// We start the pool's threads ourselves in order to learn their ids.
OrtCustomThreadHandle start_thread(void* session, OrtThreadWorkerFn work, void* argument) {
  std::promise<int> id;
  auto started = id.get_future();
  auto* thread = new std::thread([work, argument, id = std::move(id)]() mutable {
    id.set_value(static_cast<int>(syscall(SYS_gettid)));
    work(argument);
  });
  static_cast<Session*>(session)->pool_threads.push_back(started.get());
  return reinterpret_cast<OrtCustomThreadHandle>(thread);
}

void join_thread(OrtCustomThreadHandle handle) {
  std::unique_ptr<std::thread>(reinterpret_cast<std::thread*>(const_cast<OrtCustomHandleType*>(handle)))->join();
}

struct Layout {
  stallwatch_type type{};
  Shape shape;
};

Layout read_layout(const OrtTensorTypeAndShapeInfo* info) {
  ONNXTensorElementDataType type{};
  std::size_t rank = 0;
  check(api().GetTensorElementType(info, &type));
  check(api().GetDimensionsCount(info, &rank));
  Layout layout{.type = static_cast<stallwatch_type>(type), .shape = Shape(rank)};
  check(api().GetDimensions(info, layout.shape.data(), rank));
  return layout;
}

TensorSpec read_spec(std::string name, const OrtTypeInfo* info) {
  ONNXType kind{};
  check(api().GetOnnxTypeFromTypeInfo(info, &kind));
  if (kind == ONNX_TYPE_OPTIONAL) {
    const OrtOptionalTypeInfo* optional = nullptr;
    OrtTypeInfo* contained = nullptr;
    check(api().CastTypeInfoToOptionalTypeInfo(info, &optional));
    check(api().GetOptionalContainedTypeInfo(optional, &contained));
    TensorSpec spec = read_spec(std::move(name), Owned<OrtTypeInfo>(contained, api().ReleaseTypeInfo).get());
    spec.is_optional = true;
    return spec;
  }
  TensorSpec spec{.name = std::move(name)};
  spec.type_name = kind == ONNX_TYPE_SEQUENCE ? "sequence" : kind == ONNX_TYPE_MAP ? "map" : "other";
  if (kind != ONNX_TYPE_TENSOR) return spec;
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  check(api().CastTypeInfoToTensorInfo(info, &tensor));
  const auto [type, shape] = read_layout(tensor);
  spec.type_name = name_of(type);
  if (size_of(type) > 0) spec.type = type;
  std::vector<const char*> names(shape.size(), "");
  check(api().GetSymbolicDimensions(tensor, names.data(), names.size()));
  for (std::size_t i = 0; i < shape.size(); ++i) spec.shape.push_back({.size = shape[i], .name = names[i]});
  return spec;
}

std::vector<TensorSpec> read_specs(const OrtSession* session, auto get_count, auto get_name, auto get_type) {
  std::size_t count = 0;
  check(get_count(session, &count));
  std::vector<TensorSpec> specs;
  for (std::size_t i = 0; i < count; ++i) {
    char* name = nullptr;
    OrtTypeInfo* info = nullptr;
    check(get_name(session, i, runtime().allocator, &name));
    check(get_type(session, i, &info));
    specs.push_back(read_spec(take_text(name), Owned<OrtTypeInfo>(info, api().ReleaseTypeInfo).get()));
  }
  return specs;
}

std::map<std::string, std::string> read_metadata(const OrtSession* session) {
  OrtAllocator* allocator = runtime().allocator;
  OrtModelMetadata* metadata = nullptr;
  check(api().SessionGetModelMetadata(session, &metadata));
  const Owned<OrtModelMetadata> owner(metadata, api().ReleaseModelMetadata);
  char** keys = nullptr;
  std::int64_t count = 0;
  check(api().ModelMetadataGetCustomMetadataMapKeys(metadata, allocator, &keys, &count));
  std::map<std::string, std::string> all;
  for (char* key : std::span(keys, static_cast<std::size_t>(count))) {
    char* value = nullptr;
    check(api().ModelMetadataLookupCustomMetadataMap(metadata, allocator, key, &value));
    all.emplace(take_text(key), take_text(value));
  }
  allocator->Free(allocator, static_cast<void*>(keys));
  return all;
}

Owned<OrtValue> wrap_tensor(const Tensor& tensor) {
  const OrtApi& ort = api();
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.type);
  const std::size_t count = count_elements(tensor.shape);
  OrtValue* value = nullptr;
  if (tensor.type != STALLWATCH_STRING) {
    check(ort.CreateTensorWithDataAsOrtValue(runtime().host_memory, const_cast<void*>(tensor.data),
                                             count * size_of(tensor.type), tensor.shape.data(), tensor.shape.size(),
                                             type, &value));
    return {value, ort.ReleaseValue};
  }
  check(ort.CreateTensorAsOrtValue(runtime().allocator, tensor.shape.data(), tensor.shape.size(), type, &value));
  Owned<OrtValue> owner(value, ort.ReleaseValue);
  for (std::size_t i = 0; i < count; ++i) {
    const stallwatch_text& text = static_cast<const stallwatch_text*>(tensor.data)[i];
    char* room = nullptr;
    check(ort.GetResizedStringTensorElementBuffer(value, i, text.size, &room));
    std::copy_n(text.data, text.size, room);
  }
  return owner;
}

[[noreturn]] void explain_refusal(const ModelFile& file, OrtStatus* status) {
  const std::string_view message = api().GetErrorMessage(status);
  const bool lacks_weights = message.contains("No such file") || message.contains("does not exist");
  const bool is_no_model = api().GetErrorCode(status) == ORT_INVALID_PROTOBUF;
  const std::string why = lacks_weights ? " is missing its external weights file: "
                          : is_no_model ? " is not an ONNX model, or is truncated: "
                                        : " does not load in ONNX Runtime " + runtime().version + ": ";
  check(status, lacks_weights ? STALLWATCH_NOT_FOUND : STALLWATCH_NOT_A_MODEL, file.path.string() + why);
  std::unreachable();
}

}  // namespace

Outputs::Outputs(std::span<OrtValue* const> values, std::span<const char* const> names,
                 std::span<const Tensor> inputs) {
  const OrtApi& ort = api();
  held_.reserve(values.size());
  tensors_.reserve(values.size());
  for (OrtValue* value : values) held_.push_back({.value = {value, ort.ReleaseValue}});
  for (Held& held : held_) {
    const char* name = names[tensors_.size()];
    int has_value = 0;
    if (held.value) check(ort.HasValue(held.value.get(), &has_value));
    if (has_value == 0) {  // An optional output may be absent.
      held.shape = {0};
      tensors_.push_back({.name = name, .type = STALLWATCH_FLOAT32, .rank = 1, .shape = held.shape.data()});
      continue;
    }
    OrtTensorTypeAndShapeInfo* info = nullptr;
    check(ort.GetTensorTypeAndShape(held.value.get(), &info));
    auto [type, shape] = read_layout(Owned<OrtTensorTypeAndShapeInfo>(info, ort.ReleaseTensorTypeAndShapeInfo).get());
    held.shape = std::move(shape);
    void* data = nullptr;
    if (type == STALLWATCH_STRING) {
      read_texts(held);
      data = held.texts.data();
    } else {
      check(ort.GetTensorMutableData(held.value.get(), &data));
      // An input that is also an output comes back as the caller's own memory, so it is copied.
      if (std::ranges::contains(inputs, data, &Tensor::data)) {
        held.bytes.assign(static_cast<char*>(data),
                          static_cast<char*>(data) + (count_elements(held.shape) * size_of(type)));
        data = held.bytes.data();
      }
    }
    tensors_.push_back(
        {.name = name, .type = type, .rank = held.shape.size(), .shape = held.shape.data(), .data = data});
  }
}

void Outputs::read_texts(Held& held) {
  std::size_t size = 0;
  check(api().GetStringTensorDataLength(held.value.get(), &size));
  held.bytes.resize(size);
  std::vector<std::size_t> starts(count_elements(held.shape));
  if (starts.empty()) return;
  check(api().GetStringTensorContent(held.value.get(), held.bytes.data(), size, starts.data(), starts.size()));
  starts.push_back(size);
  for (std::size_t i = 1; i < starts.size(); ++i)
    held.texts.push_back({.data = held.bytes.data() + starts[i - 1], .size = starts[i] - starts[i - 1]});
}

void Session::choose_providers(OrtSessionOptions* options, const SessionSettings& settings) {
  for (const std::string& provider : settings.providers) {
    const auto given = settings.provider_options.find(provider);
    ProviderOptions own = given != settings.provider_options.end() ? given->second : ProviderOptions{};
    // OpenVINO computes on its own threads.
    if (provider.starts_with("OpenVINO") && settings.threads > 0)
      own.try_emplace("num_of_threads", std::to_string(settings.threads));
    try {
      append_provider(options, provider, own);
      providers.push_back(provider);
    } catch (const ModelError& error) {
      if (providers.empty() && &provider == &settings.providers.back()) throw;
      passed_over.emplace_back(error.what());
    }
    if (provider == kCpuProvider) return;  // The CPU takes every remaining node.
  }
  providers.emplace_back(kCpuProvider);
}

Session::Session(const ModelFile& file, const SessionSettings& settings) {
  const OrtApi& ort = api();
  OrtSessionOptions* options = nullptr;
  check(ort.CreateSessionOptions(&options));
  const Owned<OrtSessionOptions> owner(options, ort.ReleaseSessionOptions);
  // Errors are also returned as statuses, so logging them would only duplicate them.
  check(ort.SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
  check(ort.SetIntraOpNumThreads(options, settings.threads));
  check(ort.SessionOptionsSetCustomCreateThreadFn(options, start_thread));
  check(ort.SessionOptionsSetCustomJoinThreadFn(options, join_thread));
  check(ort.SessionOptionsSetCustomThreadCreationOptions(options, this));
  if (!settings.spins) check(ort.AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0"));
  if (!settings.profile.empty()) check(ort.EnableProfiling(options, settings.profile.c_str()));
  choose_providers(options, settings);

  if (file.unpacked) {
    check(ort.AddSessionConfigEntry(options, "session.model_external_initializers_file_folder_path",
                                    file.path.parent_path().c_str()));
  }
  OrtSession* session = nullptr;
  OrtEnv* environment = runtime().environment;
  OrtStatus* status = file.unpacked ? ort.CreateSessionFromArray(environment, file.unpacked->data(),
                                                                 file.unpacked->size(), options, &session)
                                    : ort.CreateSession(environment, file.path.c_str(), options, &session);
  if (status != nullptr) explain_refusal(file, status);
  session_.reset(session);
}

Signature Session::signature() const {
  const OrtApi& ort = api();
  const OrtSession* session = session_.get();
  return {
      .inputs = read_specs(session, ort.SessionGetInputCount, ort.SessionGetInputName, ort.SessionGetInputTypeInfo),
      .outputs = read_specs(session, ort.SessionGetOutputCount, ort.SessionGetOutputName, ort.SessionGetOutputTypeInfo),
      .metadata = read_metadata(session)};
}

Outputs Session::run(std::span<const Tensor> inputs, std::span<const char* const> outputs) const {
  std::vector<Owned<OrtValue>> owners;
  std::vector<const OrtValue*> values;
  std::vector<const char*> names;
  owners.reserve(inputs.size());
  values.reserve(inputs.size());
  names.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    values.push_back(owners.emplace_back(wrap_tensor(input)).get());
    names.push_back(input.name);
  }
  std::vector<OrtValue*> results(outputs.size());
  check(api().Run(session_.get(), nullptr, names.data(), values.data(), values.size(), outputs.data(), outputs.size(),
                  results.data()));
  return {results, outputs, inputs};
}

std::filesystem::path Session::end_profile() {
  char* path = nullptr;
  check(api().SessionEndProfiling(session_.get(), runtime().allocator, &path));
  return take_text(path);
}

}  // namespace stallwatch::inference
