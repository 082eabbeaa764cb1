// Tensors, and what a model declares about those that it takes and gives.
#pragma once

#include <stallwatch/model.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace stallwatch::inference {

using Shape = std::vector<std::int64_t>;

struct Dimension {
  std::int64_t size = -1;  // -1: free
  std::string name;

  [[nodiscard]] bool is_free() const { return size < 0; }
};

struct TensorSpec {
  std::string name;
  stallwatch_type type{};
  std::string type_name;
  std::vector<Dimension> shape;  // empty also if the rank is not known: the runtime does not tell those apart
  bool is_optional = false;
};

// `data` is someone else's, or points into `own`.
struct Tensor {
  const char* name = nullptr;
  stallwatch_type type{};
  Shape shape;
  const void* data = nullptr;
  std::unique_ptr<std::byte[]> own;

  // Zeros.
  static Tensor make(const char* name, stallwatch_type type, Shape shape);
  [[nodiscard]] stallwatch_tensor view() const { return {name, type, shape.size(), shape.data(), data, 0}; }
};

inline std::span<const std::int64_t> shape_of(const stallwatch_tensor& tensor) { return {tensor.shape, tensor.rank}; }
std::size_t count_elements(std::span<const std::int64_t> shape);

const char* name_of(stallwatch_type type);
// 0 for what is no tensor.
std::size_t size_of(stallwatch_type type);
bool is_floating(stallwatch_type type);
inline bool is_number(stallwatch_type type) { return size_of(type) > 0 && type != STALLWATCH_STRING; }

// "float32 [batch, 3, 224, 224]"
std::string describe(const TensorSpec& spec);
std::string describe(const stallwatch_tensor& tensor);

// Both are for tensors of numbers. Writing returns false if one is out of an integer type's range.
std::vector<double> read_numbers(const stallwatch_tensor& tensor);
bool write_numbers(Tensor& into, std::span<const double> numbers);

}  // namespace stallwatch::inference
