#include "inference/tensor.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <format>
#include <limits>

#include "base/text.hpp"

namespace stallwatch::inference {
namespace {

struct BrainFloat {
  std::uint16_t bits = 0;

  explicit BrainFloat(double value) {
    const auto whole = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    bits = std::isnan(value) ? 0x7fc0 : static_cast<std::uint16_t>((whole + 0x7fff + ((whole >> 16) & 1)) >> 16);
  }
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

// Calls `use` with a null pointer of the element type, if that type is numeric.
void with_number_type(stallwatch_type type, const auto& use) {
  switch (type) {
    case STALLWATCH_FLOAT32: return use(static_cast<float*>(nullptr));
    case STALLWATCH_FLOAT64: return use(static_cast<double*>(nullptr));
    case STALLWATCH_FLOAT16: return use(static_cast<_Float16*>(nullptr));
    case STALLWATCH_BFLOAT16: return use(static_cast<BrainFloat*>(nullptr));
    case STALLWATCH_BOOL: return use(static_cast<bool*>(nullptr));
    case STALLWATCH_INT8: return use(static_cast<std::int8_t*>(nullptr));
    case STALLWATCH_INT16: return use(static_cast<std::int16_t*>(nullptr));
    case STALLWATCH_INT32: return use(static_cast<std::int32_t*>(nullptr));
    case STALLWATCH_INT64: return use(static_cast<std::int64_t*>(nullptr));
    case STALLWATCH_UINT8: return use(static_cast<std::uint8_t*>(nullptr));
    case STALLWATCH_UINT16: return use(static_cast<std::uint16_t*>(nullptr));
    case STALLWATCH_UINT32: return use(static_cast<std::uint32_t*>(nullptr));
    case STALLWATCH_UINT64: return use(static_cast<std::uint64_t*>(nullptr));
    default: return;
  }
}

}  // namespace

Tensor Tensor::make(const char* name, stallwatch_type type, Shape shape) {
  auto own = std::make_unique<std::byte[]>(count_elements(shape) * size_of(type));
  const void* data = own.get();
  return {.name = name, .type = type, .shape = std::move(shape), .data = data, .own = std::move(own)};
}

std::size_t count_elements(std::span<const std::int64_t> shape) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= static_cast<std::size_t>(size);
  return count;
}

const char* name_of(stallwatch_type type) {
  constexpr std::array kNames{"other",  "float32", "uint8",     "int8",       "uint16",  "int16",
                              "int32",  "int64",   "string",    "bool",       "float16", "float64",
                              "uint32", "uint64",  "complex64", "complex128", "bfloat16"};
  return kNames[static_cast<std::size_t>(type) < kNames.size() ? type : 0];
}

std::size_t size_of(stallwatch_type type) {
  std::size_t size = type == STALLWATCH_STRING ? sizeof(stallwatch_text) : 0;
  with_number_type(type, [&]<class T>(T*) { size = sizeof(T); });
  return size;
}

bool is_floating(stallwatch_type type) {
  return type == STALLWATCH_FLOAT32 || type == STALLWATCH_FLOAT64 || type == STALLWATCH_FLOAT16 ||
         type == STALLWATCH_BFLOAT16;
}

std::string describe(const TensorSpec& spec) {
  if (spec.type == STALLWATCH_NO_TENSOR) return spec.type_name;
  std::vector<std::string> sizes;
  sizes.reserve(spec.shape.size());
  for (const Dimension& each : spec.shape)
    sizes.push_back(!each.is_free() ? std::to_string(each.size) : each.name.empty() ? "?" : each.name);
  return std::format("{} [{}]", spec.type_name, join(sizes, ", "));
}

std::string describe(const stallwatch_tensor& tensor) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape_of(tensor)) sizes.push_back(std::to_string(size));
  return std::format("{} [{}]", name_of(tensor.type), join(sizes, ", "));
}

std::vector<double> read_numbers(const stallwatch_tensor& tensor) {
  std::vector<double> numbers(count_elements(shape_of(tensor)));
  with_number_type(tensor.type, [&]<class T>(T*) {
    const auto* from = static_cast<const T*>(tensor.data);
    for (double& number : numbers) number = static_cast<double>(*from++);
  });
  return numbers;
}

bool write_numbers(Tensor& into, std::span<const double> numbers) {
  constexpr double kLargestExact = (1LL << 53) - 1;
  bool fits = true;
  with_number_type(into.type, [&]<class T>(T*) {
    if constexpr (std::is_integral_v<T>) {
      fits = std::ranges::all_of(numbers, [](double number) {
        return std::abs(number) <= kLargestExact && number >= static_cast<double>(std::numeric_limits<T>::min()) &&
               number <= static_cast<double>(std::numeric_limits<T>::max());
      });
    }
    auto* to = reinterpret_cast<T*>(into.own.get());
    if (fits) std::ranges::transform(numbers, to, [](double number) { return static_cast<T>(number); });
  });
  return fits;
}

}  // namespace stallwatch::inference
