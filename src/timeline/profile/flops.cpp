#include "timeline/profile/flops.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/text.hpp"

namespace stallwatch {
namespace {

// A formula gets the inputs from its first operand on, with empty ones after the last.
using Operands = std::span<const Input>;
constexpr std::size_t kMostOperands = 16;

struct Product {
  double multiplications = 0;
  double outputs = 0;
};

double value_at(const Input& input, std::size_t at, double otherwise) {
  return input.values.empty() ? otherwise : input.values[std::min(at, input.values.size() - 1)];
}

Product multiply_matrices(Operands operands) {
  const Shape& left = operands[0].shape();
  const Shape& right = operands[1].shape();
  if (left.empty() || right.empty()) return {};
  const double multiplications = count_elements(left) * (right.size() > 1 ? right.back() : 1);
  return {multiplications, multiplications / std::max(left.back(), 1.0)};
}

// The operands are input, weight, bias, stride, padding, dilation and transposed.
Product convolve(Operands operands) {
  const Shape& input = operands[0].shape();
  const Shape& weight = operands[1].shape();
  if (input.size() < 3 || weight.size() != input.size() || operands[3].values.empty()) return {};
  const bool is_transposed = value_at(operands[6], 0, 0) != 0;
  double positions = input[0];
  for (std::size_t axis = 0; axis + 2 < input.size(); ++axis) {
    const double reach = (value_at(operands[5], axis, 1) * (weight[axis + 2] - 1)) + 1;
    const double room = input[axis + 2] + (2 * value_at(operands[4], axis, 0)) - reach;
    positions *= is_transposed ? input[axis + 2] : std::floor(room / std::max(value_at(operands[3], axis, 1), 1.0)) + 1;
  }
  return {positions * count_elements(weight), positions * weight[is_transposed ? 1 : 0]};
}

// The operands are the output's gradient, input and weight. The eighth says whether it is transposed, and the eleventh
// which gradients are wanted. The input's and the weight's each cost as much as the forward pass.
Product convolve_backward(Operands operands) {
  const Shape& positions = operands[value_at(operands[7], 0, 0) != 0 ? 1 : 0].shape();
  if (positions.size() < 3 || operands[10].values.empty()) return {};
  const double gradients = value_at(operands[10], 0, 0) + value_at(operands[10], 1, 0);
  return {gradients * positions[0] * count_elements(positions, 2) * count_elements(operands[2].shape()),
          count_elements(operands[1].shape())};
}

// The operands are query, key and value, with the sequence as their dimension `Sequence`.
template <std::size_t Sequence>
Product attend(Operands operands) {
  const Shape& query = operands[0].shape();
  const Shape& key = operands[1].shape();
  const Shape& value = operands[2].shape();
  if (query.size() != 4 || key.size() != 4 || value.size() != 4) return {};
  const double queries = query[0] * query[1] * query[2];
  return {queries * key[Sequence] * (query[3] + value[3]), queries * value[3]};
}

// The operands are the input and `Weights` matrices or lists of them. Each matrix multiplies one vector at each step.
template <std::size_t Weights>
Product recur(Operands operands) {
  const Shape& input = operands[0].shape();
  if (input.empty()) return {};
  double weights = 0;
  for (const Input& each : operands.subspan(1, Weights)) {
    for (const Shape& shape : each.tensors) weights += shape.size() == 2 ? count_elements(shape) : 0;
  }
  return {weights * count_elements(input) / std::max(input.back(), 1.0), count_elements(input)};
}

struct Formula {
  std::string_view name;
  OperatorKind kind;
  Product (*count)(Operands);
  std::size_t first_operand = 0;
  double passes = 1;  // A backward pass multiplies twice as much as the forward pass that the formula is for.
};

using enum OperatorKind;
constexpr auto kFormulas = std::to_array<Formula>({
    {"aten::mm", matmul, multiply_matrices},
    {"aten::bmm", matmul, multiply_matrices},
    {"aten::mv", matmul, multiply_matrices},
    {"aten::_int_mm", matmul, multiply_matrices},
    {"aten::_scaled_mm", matmul, multiply_matrices},
    {"aten::addmm", matmul, multiply_matrices, 1},
    {"aten::addmm_", matmul, multiply_matrices, 1},
    {"aten::_addmm_activation", matmul, multiply_matrices, 1},
    {"aten::addmv", matmul, multiply_matrices, 1},
    {"aten::addbmm", matmul, multiply_matrices, 1},
    {"aten::baddbmm", matmul, multiply_matrices, 1},
    {"aten::baddbmm_", matmul, multiply_matrices, 1},
    {"aten::convolution", convolution, convolve},
    {"aten::_convolution", convolution, convolve},
    {"aten::convolution_backward", convolution, convolve_backward},
    {"aten::_scaled_dot_product_flash_attention", attention, attend<2>},
    {"aten::_scaled_dot_product_flash_attention_backward", attention, attend<2>, 1, 2},
    {"aten::_scaled_dot_product_flash_attention_for_cpu", attention, attend<2>},
    {"aten::_scaled_dot_product_flash_attention_for_cpu_backward", attention, attend<2>, 1, 2},
    {"aten::_scaled_dot_product_efficient_attention", attention, attend<2>},
    {"aten::_scaled_dot_product_efficient_attention_backward", attention, attend<2>, 1, 2},
    {"aten::_scaled_dot_product_cudnn_attention", attention, attend<2>},
    {"aten::_scaled_dot_product_cudnn_attention_backward", attention, attend<2>, 1, 2},
    {"flash_attn::_flash_attn_forward", attention, attend<1>},
    {"flash_attn::_flash_attn_backward", attention, attend<1>, 1, 2},
    {"aten::mkldnn_rnn_layer", recurrent, recur<2>},
    {"aten::mkldnn_rnn_layer_backward", recurrent, recur<2>, 0, 2},
    {"aten::_cudnn_rnn", recurrent, recur<1>},
    {"aten::_cudnn_rnn_backward", recurrent, recur<1>, 0, 2},
});

bool holds_any(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = lowercase(name);
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.contains(word); });
}

}  // namespace

OperatorCost cost_of(std::string_view name, std::string_view inputs) {
  std::vector<Input> all = parse_inputs(inputs);
  OperatorCost cost;
  double largest = 0;
  for (const Input& input : all) {
    cost.bytes += input.bytes();
    if (input.bytes() > largest) cost.precision = input.precision();
    largest = std::max(largest, input.bytes());
  }
  const auto* formula = std::ranges::find(kFormulas, name, &Formula::name);
  if (formula == kFormulas.end()) {
    cost.bytes += largest;  // Most other operators write as much as their largest input.
    return cost;
  }
  all.resize(std::max(all.size(), kMostOperands));
  const Operands operands = Operands(all).subspan(formula->first_operand);
  const Product product = formula->count(operands);
  // Shapes come from a file, so they may be anything.
  const auto sound = [](double amount) { return amount > 0 && std::isfinite(amount) ? amount : 0; };
  const auto is_aligned = [](const Input& matrix) {
    return matrix.shape().size() > 1 && std::fmod(matrix.shape().back(), 8) == 0;
  };
  return {.kind = formula->kind,
          .precision = operands[0].precision(),
          .flops = sound(2 * formula->passes * product.multiplications),
          .bytes = sound(cost.bytes + (product.outputs * operands[0].element_bytes())),
          .is_aligned = is_aligned(operands[0]) && is_aligned(operands[1]),
          .is_batched = operands[1].shape().size() > 2};
}

bool is_named_as_matmul(std::string_view name) {
  return holds_any(name, {"gemm",
                          "matmul",
                          "_mm",
                          "nvjet",
                          "cutlass",
                          "cijk_",
                          "xmma",
                          "triton_tem",
                          "fmha",
                          "flash",
                          "attention",
                          "attn",
                          "mkl_linear",
                          "linear_pointwise",
                          "linear_dynamic",
                          "quantized::linear",
                          "convolution",
                          "conv2d",
                          "conv3d",
                          "_rnn"}) &&
         !holds_any(name, {"triton_poi", "triton_red", "triton_per"});
}

bool is_named_as_elementwise(std::string_view kernel) {
  return holds_any(
      kernel, {"triton_poi", "triton_red", "triton_per", "at::native", "elementwise", "multi_tensor", "norm", "softmax",
               "cross_entropy", "rope", "rotary", "glu", "gelu", "silu", "dropout", "embedding", "adam", "cub::"});
}

bool is_named_as_tf32(std::string_view kernel) { return holds_any(kernel, {"tf32", "tensorop_s", "s1688"}); }

}  // namespace stallwatch
