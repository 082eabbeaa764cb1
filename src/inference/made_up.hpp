// Inputs for a model that was given none: seeded, of the right types, and of sizes that such models usually take.
#pragma once

#include <map>
#include <optional>

#include "inference/tensor.hpp"

namespace stallwatch::inference {

// What an input is for, going by its name.
enum class Purpose : std::uint8_t { data, mask, length, sample_rate, zeros };

Purpose purpose_of(const TensorSpec& spec);

// Its first dimension is free, and looks like a batch.
bool is_batched(const TensorSpec& spec);

struct Guess {
  std::map<std::string, std::int64_t> sizes;  // of symbolic dimensions, as the user gave them
  std::optional<std::int64_t> other_sizes;    // in place of the usual ones
  double integers = 1;
  std::int64_t batch = 1;
  std::int64_t sample_rate = 16'000;
};

// What to try, in order, until the model takes one. Throws ModelError for a size that names no dimension.
std::vector<Guess> list_guesses(std::span<const TensorSpec> specs, const Guess& first);

// Throws ModelError for an input that is no tensor, or inputs of over a gibibyte.
std::vector<Tensor> make_up_inputs(std::span<const TensorSpec> specs, const Guess& guess);

}  // namespace stallwatch::inference
