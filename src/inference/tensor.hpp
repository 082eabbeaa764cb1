// Tensors, and what a model declares about its inputs and outputs.
#pragma once

#include <stallwatch/model.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace stallwatch::inference {

using Shape = std::vector<std::int64_t>;

struct Dimension {
  std::int64_t size = -1;  // A free dimension has size -1.
  std::string name;

  [[nodiscard]] bool is_free() const { return size < 0; }
};

struct TensorSpec {
  std::string name;
  stallwatch_type type{};
  std::string type_name;
  std::vector<Dimension> shape;  // This is also empty if the rank is unknown, which the runtime does not distinguish.
  bool is_optional = false;
};

// `data` is borrowed, or points into `own`.
struct Tensor {
  const char* name = nullptr;
  stallwatch_type type{};
  Shape shape;
  const void* data = nullptr;
  std::unique_ptr<std::byte[]> own;

  // Returns a tensor of zeros.
  static Tensor make(const char* name, stallwatch_type type, Shape shape);
  [[nodiscard]] stallwatch_tensor view() const { return {name, type, shape.size(), shape.data(), data, 0}; }
};

inline std::span<const std::int64_t> shape_of(const stallwatch_tensor& tensor) { return {tensor.shape, tensor.rank}; }
std::size_t count_elements(std::span<const std::int64_t> shape);

const char* name_of(stallwatch_type type);
// Returns an element's size in bytes, or 0 if the type is not a tensor type.
std::size_t size_of(stallwatch_type type);
bool is_floating(stallwatch_type type);
inline bool is_number(stallwatch_type type) { return size_of(type) > 0 && type != STALLWATCH_STRING; }

// Returns text such as "float32 [batch, 3, 224, 224]".
std::string describe(const TensorSpec& spec);
std::string describe(const stallwatch_tensor& tensor);

// Both need a numeric tensor. write_numbers returns false if a value is out of an integer type's range.
std::vector<double> read_numbers(const stallwatch_tensor& tensor);
bool write_numbers(Tensor& into, std::span<const double> numbers);

}  // namespace stallwatch::inference
