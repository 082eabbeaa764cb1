#include "inference/adapt_inputs.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "base/text.hpp"
#include "inference/error.hpp"
#include "inference/synthetic_inputs.hpp"

namespace stallwatch::inference {
namespace {

bool matches(const TensorSpec& spec, const Shape& shape) {
  return std::ranges::equal(spec.shape, shape, [](const Dimension& declared, std::int64_t size) {
    return declared.is_free() || declared.size == size;
  });
}

// The last free dimension takes the remaining elements, and a batch dimension before it is 1.
std::optional<Shape> unflatten(const TensorSpec& spec, std::int64_t count) {
  Shape shape;
  for (const Dimension& each : spec.shape) shape.push_back(each.is_free() ? 1 : each.size);
  const auto fixed = static_cast<std::int64_t>(count_elements(shape));
  if (count == fixed) return shape;
  if (fixed == 0 || count % fixed != 0) return std::nullopt;
  const auto is_batch = [&](const Dimension& each) { return &each == spec.shape.data(); };
  const auto free =
      std::ranges::count_if(spec.shape, [&](const auto& each) { return each.is_free() && !is_batch(each); });
  const auto last = std::ranges::find_last_if(spec.shape, &Dimension::is_free);
  if (last.empty() || free > 1) return std::nullopt;
  shape[static_cast<std::size_t>(last.begin() - spec.shape.begin())] = count / fixed;
  return shape;
}

std::optional<Shape> fit_shape(const TensorSpec& spec, const stallwatch_tensor& given) {
  Shape shape(given.shape, given.shape + given.rank);
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) return std::nullopt;
  if (spec.shape.empty()) return shape;
  if (shape.size() < spec.shape.size()) shape.insert(shape.begin(), spec.shape.size() - shape.size(), 1);
  if (matches(spec, shape)) return shape;
  // Raw audio is never reshaped into a spectrogram, whatever its length.
  if (given.rank != 1 || spec.shape.size() == 1 || given.sample_rate > 0) return std::nullopt;
  return unflatten(spec, given.shape[0]);
}

Tensor fit(const TensorSpec& spec, const stallwatch_tensor& given) {
  auto shape = fit_shape(spec, given);
  const bool converts =
      is_number(given.type) && is_number(spec.type) && is_floating(given.type) == is_floating(spec.type);
  if (!shape || size_of(given.type) == 0 || (given.type != spec.type && !converts))
    throw wrong_input(spec.name, describe(spec), describe(given));
  if (given.data == nullptr && count_elements(*shape) > 0) throw wrong_input(spec.name, describe(spec), "no data");
  if (given.type == spec.type)
    return {.name = spec.name.c_str(), .type = spec.type, .shape = std::move(*shape), .data = given.data};
  Tensor converted = Tensor::make(spec.name.c_str(), spec.type, std::move(*shape));
  if (!write_numbers(converted, read_numbers(given)))
    throw wrong_input(spec.name, describe(spec), describe(given) + " with values out of that range");
  return converted;
}

// Pads a short clip with silence if the model takes a fixed length.
Tensor fit_audio(const TensorSpec& spec, const stallwatch_tensor& given, std::optional<std::int64_t> rate) {
  if (rate && given.sample_rate != *rate)
    throw wrong_input(spec.name, std::format("audio at {} Hz", *rate), std::format("{} Hz", given.sample_rate));
  if (spec.shape.empty() || given.rank != 1 || !is_floating(given.type) || given.shape[0] >= spec.shape.back().size)
    return fit(spec, given);
  std::vector<double> samples = read_numbers(given);
  samples.resize(static_cast<std::size_t>(spec.shape.back().size));
  stallwatch_tensor padded = given;
  padded.shape = &spec.shape.back().size;
  auto shape = fit_shape(spec, padded);
  if (!shape || !is_floating(spec.type)) throw wrong_input(spec.name, describe(spec), describe(given));
  Tensor tensor = Tensor::make(spec.name.c_str(), spec.type, std::move(*shape));
  write_numbers(tensor, samples);
  return tensor;
}

// Derives a mask, length or sample-rate input from the audio.
std::optional<Tensor> derive_from_audio(const TensorSpec& spec, const stallwatch_tensor& audio, const Tensor& fitted) {
  const InputRole role = role_of(spec);
  if (!is_number(spec.type) || audio.rank != 1) return std::nullopt;
  if (role != InputRole::mask && role != InputRole::length && role != InputRole::sample_rate) return std::nullopt;
  Shape shape(spec.shape.size(), 1);
  if (role == InputRole::mask && !shape.empty()) shape.back() = fitted.shape.back();
  std::vector<double> values(count_elements(shape));
  const auto samples = static_cast<std::size_t>(audio.shape[0]);
  std::fill_n(
      values.begin(), std::min(samples, values.size()),
      role == InputRole::mask ? 1 : static_cast<double>(role == InputRole::length ? samples : audio.sample_rate));
  Tensor tensor = Tensor::make(spec.name.c_str(), spec.type, std::move(shape));
  write_numbers(tensor, values);
  return tensor;
}

bool is_named(const stallwatch_tensor& tensor) { return tensor.name != nullptr && *tensor.name != '\0'; }

// Matches tensors to inputs by name. Unnamed tensors take the remaining inputs in order.
std::vector<const stallwatch_tensor*> assign(std::span<const TensorSpec> specs,
                                             std::span<const stallwatch_tensor> given) {
  std::vector<const stallwatch_tensor*> assigned(specs.size());
  for (const stallwatch_tensor& tensor : given | std::views::filter(is_named)) {
    const auto spec = std::ranges::find(specs, tensor.name, &TensorSpec::name);
    if (spec == specs.end())
      throw wrong_input(tensor.name, "one of " + list_names(specs), "a name that the model lacks");
    if (std::exchange(assigned[static_cast<std::size_t>(spec - specs.begin())], &tensor) != nullptr)
      throw wrong_input(tensor.name, "one tensor", "two");
  }
  for (const stallwatch_tensor& tensor : given) {
    if (is_named(tensor)) continue;
    const auto free = std::ranges::find(assigned, nullptr);
    if (free == assigned.end()) {
      throw wrong_input(std::to_string(&tensor - given.data()), std::format("only {}", list_names(specs)),
                        std::format("{} tensors", given.size()));
    }
    *free = &tensor;
  }
  return assigned;
}

}  // namespace

std::string list_names(std::span<const TensorSpec> specs) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : specs) names.push_back("'" + spec.name + "'");
  return names.empty() ? "none" : join(names, ", ");
}

std::vector<Tensor> adapt_inputs(std::span<const TensorSpec> specs, std::span<const stallwatch_tensor> given,
                                 std::optional<std::int64_t> sample_rate) {
  const auto assigned = assign(specs, given);
  std::vector<Tensor> fitted;
  fitted.reserve(specs.size());
  const stallwatch_tensor* audio = nullptr;
  const Tensor* fitted_audio = nullptr;
  for (const auto& [spec, tensor] : std::views::zip(specs, assigned)) {
    if (tensor == nullptr) continue;
    fitted.push_back(tensor->sample_rate > 0 ? fit_audio(spec, *tensor, sample_rate) : fit(spec, *tensor));
    if (tensor->sample_rate > 0) std::tie(audio, fitted_audio) = std::pair{tensor, &fitted.back()};
  }
  for (const auto& [spec, tensor] : std::views::zip(specs, assigned)) {
    if (tensor != nullptr || spec.is_optional) continue;
    auto derived = audio != nullptr ? derive_from_audio(spec, *audio, *fitted_audio) : std::nullopt;
    if (!derived) throw wrong_input(spec.name, describe(spec), "nothing");
    fitted.push_back(std::move(*derived));
  }
  return fitted;
}

}  // namespace stallwatch::inference
