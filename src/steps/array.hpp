// A view of a framework's tensor, so that its shape and values can be read without running any of its operators.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>

namespace stallwatch::steps {

// hooks/training/batches.py lists torch's types in this order.
enum class ElementType : std::uint8_t { other, byte, int32, int64, bfloat16, float32, float64 };

// It owns nothing, and is valid only while its tensor is alive and unchanged.
struct Array {
  const void* data = nullptr;  // It is null unless the elements are in the host's memory.
  ElementType type = ElementType::other;
  int dimensions = 0;
  std::int64_t elements = 1;
  // These describe the first two dimensions. Strides count elements.
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  void add_dimension(std::int64_t size, std::int64_t stride) {
    if (dimensions == 0) rows = size, row_stride = stride;
    if (dimensions == 1) columns = size, column_stride = stride;
    elements *= size;
    ++dimensions;
  }

  // The type must be the array's own, and `data` must not be null.
  template <class Element>
  [[nodiscard]] Element at(std::int64_t row, std::int64_t column) const {
    return static_cast<const Element*>(data)[(row * row_stride) + (column * column_stride)];
  }

  // Reads an element of an array of 32-bit or 64-bit integers.
  [[nodiscard]] std::int64_t integer_at(std::int64_t row, std::int64_t column) const {
    return type == ElementType::int64 ? at<std::int64_t>(row, column) : at<std::int32_t>(row, column);
  }

  [[nodiscard]] bool is_integer_matrix() const {
    return dimensions == 2 && (type == ElementType::int64 || type == ElementType::int32);
  }

  // It is empty unless the array is a single number on the host, of a type that is known here.
  [[nodiscard]] std::optional<double> number() const {
    if (data == nullptr || elements != 1) return std::nullopt;
    switch (type) {
      case ElementType::float32: return at<float>(0, 0);
      case ElementType::float64: return at<double>(0, 0);
      case ElementType::bfloat16: return std::bit_cast<float>(std::uint32_t{at<std::uint16_t>(0, 0)} << 16);
      case ElementType::int32:
      case ElementType::int64: return static_cast<double>(integer_at(0, 0));
      default: return std::nullopt;
    }
  }
};

}  // namespace stallwatch::steps
