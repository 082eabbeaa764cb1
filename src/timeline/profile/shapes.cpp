#include "timeline/profile/shapes.hpp"

#include <ranges>

#include "base/text.hpp"

namespace stallwatch {
namespace {

std::vector<double> parse_numbers(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view word : split(text, "[], "))
    numbers.push_back(word == "True" ? 1 : parse_double(word).value_or(0));
  return numbers;
}

}  // namespace

const Shape& Input::shape() const {
  static const Shape none;
  return tensors.size() == 1 ? tensors.front() : none;
}

Precision Input::precision() const {
  if (type == "float") return Precision::fp32;
  if (type == "c10::BFloat16") return Precision::bf16;
  if (type == "c10::Half") return Precision::fp16;
  if (type == "double") return Precision::fp64;
  if (type.starts_with("c10::Float8")) return Precision::fp8;
  return type.ends_with("int") || type.ends_with("char") ? Precision::integer : Precision::unknown;
}

// The profiler does not give the type of a list's tensors, which are mostly an optimizer's 32-bit floats.
double Input::element_bytes() const {
  if (type == "double" || type.starts_with("long")) return 8;
  if (type.ends_with("Float16") || type.ends_with("Half") || type.starts_with("short")) return 2;
  return type == "bool" || type.ends_with("char") || precision() == Precision::fp8 ? 1 : 4;
}

double Input::bytes() const {
  double elements = 0;
  for (const Shape& each : tensors) elements += count_elements(each);
  return elements * element_bytes();
}

std::vector<Input> parse_inputs(std::string_view text) {
  std::vector<Input> inputs;
  for (int field = 0; const auto whole : std::views::split(text, kBetweenFields)) {
    for (std::size_t at = 0; const auto part : std::views::split(whole, kAfterInput)) {
      const std::string_view entry(part);
      if (at == inputs.size()) inputs.emplace_back();
      Input& input = inputs[at++];
      if (field == 1) input.type = entry;
      if (field == 2) input.values = parse_numbers(entry);
      if (field != 0) continue;
      for (const std::string_view tensor : split(entry, {&kAfterTensor, 1}))
        input.tensors.push_back(parse_numbers(tensor));
    }
    ++field;
  }
  return inputs;
}

double count_elements(const Shape& shape, std::size_t from) {
  double elements = 1;
  for (const double size : shape | std::views::drop(from)) elements *= size;
  return elements;
}

}  // namespace stallwatch
