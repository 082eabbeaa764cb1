#include "inference/made_up.hpp"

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

std::int64_t usual_size(const TensorSpec& spec, std::size_t axis, const Guess& guess) {
  const std::string& name = spec.shape[axis].name;
  if (mentions(name, {"past"}) && !name.contains('+')) return 0;  // a decoder's cache, before its first token
  if (guess.other_sizes) return *guess.other_sizes;
  if (!is_floating(spec.type)) return kTokens;
  if (mentions(name, {"channel"}) || (spec.shape.size() == 4 && axis == 1 && name.empty())) return 3;
  if (spec.shape.size() >= 4) return kPixels;
  const bool is_audio = mentions(spec.name, {"audio", "wav", "speech", "input_values"}) || mentions(name, {"sample"});
  return is_audio && axis + 1 == spec.shape.size() ? guess.sample_rate : kTokens;
}

// A name stands for one size in every input, so `chosen` grows.
Shape choose_shape(const TensorSpec& spec, const Guess& guess, std::map<std::string, std::int64_t>& chosen) {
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

void fill(Tensor& tensor, Purpose purpose, const Guess& guess, std::int64_t length) {
  const std::size_t count = count_elements(tensor.shape);
  if (tensor.type == STALLWATCH_STRING) {
    std::fill_n(reinterpret_cast<stallwatch_text*>(tensor.own.get()), count, stallwatch_text{"text", 4});
    return;
  }
  if (purpose == Purpose::zeros) return;
  std::vector<double> numbers(count, purpose == Purpose::mask          ? 1
                                     : purpose == Purpose::length      ? static_cast<double>(length)
                                     : purpose == Purpose::sample_rate ? static_cast<double>(guess.sample_rate)
                                                                       : guess.integers);
  if (purpose == Purpose::data && is_floating(tensor.type)) {
    // A few numbers are settings, such as scales, for which one near 0 may mean nothing is done.
    std::uniform_real_distribution<double> spread(count <= 4 ? 0.75 : 0, 1);
    std::minstd_rand random;
    std::ranges::generate(numbers, [&] { return spread(random); });
  }
  write_numbers(tensor, numbers);
}

}  // namespace

Purpose purpose_of(const TensorSpec& spec) {
  if (mentions(spec.name, {"mask"})) return Purpose::mask;
  if (is_floating(spec.type)) return Purpose::data;
  if (lowercase(spec.name) == "sr" || mentions(spec.name, {"sample_rate", "sampling_rate"}))
    return Purpose::sample_rate;
  if (spec.shape.size() <= 1 && mentions(spec.name, {"length", "_len"})) return Purpose::length;
  return mentions(spec.name, {"type_id", "segment", "use_cache"}) ? Purpose::zeros : Purpose::data;
}

bool is_batched(const TensorSpec& spec) {
  if (spec.shape.empty() || !spec.shape.front().is_free()) return false;
  const std::string& name = spec.shape.front().name;
  if (mentions(name, {"batch"})) return true;
  return spec.shape.size() > 1 ? !mentions(name, {"seq", "time", "len", "height"})
                               : spec.type == STALLWATCH_STRING || purpose_of(spec) == Purpose::length;
}

std::vector<Guess> list_guesses(std::span<const TensorSpec> specs, const Guess& first) {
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
  std::vector<Guess> guesses;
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

std::vector<Tensor> make_up_inputs(std::span<const TensorSpec> specs, const Guess& guess) {
  auto chosen = guess.sizes;
  std::vector<Tensor> inputs;
  std::vector<Purpose> purposes;
  double bytes = 0;
  for (const TensorSpec& spec : specs) {
    if (spec.is_optional) continue;
    if (spec.type == STALLWATCH_NO_TENSOR) throw wrong_input(spec.name, "a " + spec.type_name, "only tensors");
    Shape shape = choose_shape(spec, guess, chosen);
    bytes += std::ranges::fold_left(shape, static_cast<double>(size_of(spec.type)),
                                    [](double all, std::int64_t size) { return all * static_cast<double>(size); });
    if (bytes > kMostBytes)
      throw ModelError(STALLWATCH_TOO_LARGE, std::format("a made-up '{}' would pass the limit of 1 GiB", spec.name));
    inputs.push_back(Tensor::make(spec.name.c_str(), spec.type, std::move(shape)));
    purposes.push_back(purpose_of(spec));
  }
  // Time may lie along the second axis or the last; the smaller is safe for both.
  const auto sequence = std::ranges::find_if(inputs, [](const Tensor& input) { return input.shape.size() > 1; });
  const std::int64_t length = sequence == inputs.end() ? 1 : std::min(sequence->shape[1], sequence->shape.back());
  for (std::size_t i = 0; i < inputs.size(); ++i) fill(inputs[i], purposes[i], guess, length);
  return inputs;
}

}  // namespace stallwatch::inference
