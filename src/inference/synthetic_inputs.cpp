#include "inference/synthetic_inputs.hpp"

#include <algorithm>
#include <format>
#include <random>
#include <set>

#include "base/text.hpp"
#include "inference/error.hpp"

namespace stallwatch::inference {
namespace {

constexpr double kMostBytes = 1 << 30;
constexpr std::int64_t kTokens = 128;
constexpr std::int64_t kPixels = 224;

bool mentions(std::string_view text, std::initializer_list<std::string_view> words) {
  const std::string lower = lowercase(text);
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.contains(word); });
}

std::int64_t usual_size(const TensorSpec& spec, std::size_t axis, const InputGuess& guess) {
  const std::string& name = spec.shape[axis].name;
  // A decoder's KV cache is empty before its first token.
  if (mentions(name, {"past"}) && !name.contains('+')) return 0;
  if (guess.other_sizes) return *guess.other_sizes;
  if (!is_floating(spec.type)) return kTokens;
  if (mentions(name, {"channel"}) || (spec.shape.size() == 4 && axis == 1 && name.empty())) return 3;
  if (spec.shape.size() >= 4) return kPixels;
  const bool is_audio = mentions(spec.name, {"audio", "wav", "speech", "input_values"}) || mentions(name, {"sample"});
  return is_audio && axis + 1 == spec.shape.size() ? guess.sample_rate : kTokens;
}

// A symbolic name has the same size in every input, so `chosen` records each choice.
Shape choose_shape(const TensorSpec& spec, const InputGuess& guess, std::map<std::string, std::int64_t>& chosen) {
  Shape shape;
  for (const Dimension& each : spec.shape) {
    const bool is_batch = shape.empty() && is_batched(spec);
    const std::int64_t size = !each.is_free() ? each.size
                              : is_batch      ? guess.batch
                                              : usual_size(spec, shape.size(), guess);
    shape.push_back(each.is_free() && !each.name.empty() ? chosen.try_emplace(each.name, size).first->second : size);
  }
  return shape;
}

void fill(Tensor& tensor, InputRole role, const InputGuess& guess, std::int64_t length) {
  const std::size_t count = count_elements(tensor.shape);
  if (tensor.type == STALLWATCH_STRING) {
    std::fill_n(reinterpret_cast<stallwatch_text*>(tensor.own.get()), count, stallwatch_text{"text", 4});
    return;
  }
  if (role == InputRole::zeros) return;
  std::vector<double> numbers(count, role == InputRole::mask          ? 1
                                     : role == InputRole::length      ? static_cast<double>(length)
                                     : role == InputRole::sample_rate ? static_cast<double>(guess.sample_rate)
                                                                      : guess.integers);
  if (role == InputRole::data && is_floating(tensor.type)) {
    // A tiny tensor usually holds settings such as scales, where a value near 0 may skip the work.
    std::uniform_real_distribution<double> spread(count <= 4 ? 0.75 : 0, 1);
    std::minstd_rand random;
    std::ranges::generate(numbers, [&] { return spread(random); });
  }
  write_numbers(tensor, numbers);
}

}  // namespace

InputRole role_of(const TensorSpec& spec) {
  if (mentions(spec.name, {"mask"})) return InputRole::mask;
  if (is_floating(spec.type)) return InputRole::data;
  if (lowercase(spec.name) == "sr" || mentions(spec.name, {"sample_rate", "sampling_rate"}))
    return InputRole::sample_rate;
  if (spec.shape.size() <= 1 && mentions(spec.name, {"length", "_len"})) return InputRole::length;
  return mentions(spec.name, {"type_id", "segment", "use_cache"}) ? InputRole::zeros : InputRole::data;
}

bool is_batched(const TensorSpec& spec) {
  if (spec.shape.empty() || !spec.shape.front().is_free()) return false;
  const std::string& name = spec.shape.front().name;
  if (mentions(name, {"batch"})) return true;
  return spec.shape.size() > 1 ? !mentions(name, {"seq", "time", "len", "height"})
                               : spec.type == STALLWATCH_STRING || role_of(spec) == InputRole::length;
}

std::vector<InputGuess> list_guesses(std::span<const TensorSpec> specs, const InputGuess& first) {
  std::set<std::string> names;
  bool has_free_sizes = false;
  for (const TensorSpec& spec : specs) {
    for (const Dimension& each : spec.shape) {
      if (each.is_free() && !each.name.empty()) names.insert(each.name);
      const bool is_batch = &each == spec.shape.data() && is_batched(spec);
      has_free_sizes = has_free_sizes || (each.is_free() && !is_batch && !first.sizes.contains(each.name));
    }
  }
  for (const auto& [name, size] : first.sizes) {
    if (size < 0) throw wrong_input(name, "a size of 0 or more", std::to_string(size), "dimension");
    if (names.contains(name)) continue;
    throw wrong_input(
        name, names.empty() ? "none, since all sizes are fixed" : "one of " + join({names.begin(), names.end()}, ", "),
        "a name that the model lacks", "dimension");
  }
  std::vector<InputGuess> guesses;
  for (const double integers : {1, 0}) {
    guesses.emplace_back(first).integers = integers;
    for (const std::int64_t size : {32, 8, 4, 3, 2, 1, 256, 512, 16'000}) {
      if (!has_free_sizes) break;
      guesses.emplace_back(first).integers = integers;
      guesses.back().other_sizes = size;
    }
  }
  return guesses;
}

std::vector<Tensor> generate_inputs(std::span<const TensorSpec> specs, const InputGuess& guess) {
  auto chosen = guess.sizes;
  std::vector<Tensor> inputs;
  std::vector<InputRole> roles;
  double bytes = 0;
  for (const TensorSpec& spec : specs) {
    if (spec.is_optional) continue;
    if (spec.type == STALLWATCH_NO_TENSOR) throw wrong_input(spec.name, "a " + spec.type_name, "only tensors");
    Shape shape = choose_shape(spec, guess, chosen);
    bytes += std::ranges::fold_left(shape, static_cast<double>(size_of(spec.type)),
                                    [](double all, std::int64_t size) { return all * static_cast<double>(size); });
    if (bytes > kMostBytes)
      throw ModelError(STALLWATCH_TOO_LARGE,
                       std::format("a synthetic '{}' would exceed the limit of 1 GiB", spec.name));
    inputs.push_back(Tensor::make(spec.name.c_str(), spec.type, std::move(shape)));
    roles.push_back(role_of(spec));
  }
  // The time axis may be the second or the last, and the smaller size is safe for both.
  const auto sequence = std::ranges::find_if(inputs, [](const Tensor& input) { return input.shape.size() > 1; });
  const std::int64_t length = sequence == inputs.end() ? 1 : std::min(sequence->shape[1], sequence->shape.back());
  for (std::size_t i = 0; i < inputs.size(); ++i) fill(inputs[i], roles[i], guess, length);
  return inputs;
}

}  // namespace stallwatch::inference
