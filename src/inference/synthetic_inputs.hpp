// Generates synthetic inputs for a model: seeded, of the right types, and of the sizes that such models usually take.
#pragma once

#include <map>
#include <optional>

#include "inference/tensor.hpp"

namespace stallwatch::inference {

// What an input is for, judging by its name.
enum class InputRole : std::uint8_t { data, mask, length, sample_rate, zeros };

InputRole role_of(const TensorSpec& spec);

// Returns whether the first dimension is free and looks like a batch.
bool is_batched(const TensorSpec& spec);

struct InputGuess {
  std::map<std::string, std::int64_t> sizes;  // The user's sizes for symbolic dimensions.
  std::optional<std::int64_t> other_sizes;    // This replaces the usual size of every other free dimension.
  double integers = 1;
  std::int64_t batch = 1;
  std::int64_t sample_rate = 16'000;
};

// Returns the guesses to try in order, until the model accepts one. Throws ModelError for a size that names no
// dimension.
std::vector<InputGuess> list_guesses(std::span<const TensorSpec> specs, const InputGuess& first);

// Throws ModelError if an input is not a tensor, or if the inputs would exceed 1 GiB.
std::vector<Tensor> generate_inputs(std::span<const TensorSpec> specs, const InputGuess& guess);

}  // namespace stallwatch::inference
