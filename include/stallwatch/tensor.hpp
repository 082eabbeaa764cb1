// The tensors that a model takes and returns.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <stallwatch/model_error.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace stallwatch {

using Shape = std::vector<std::int64_t>;

struct Float16 {
  std::uint16_t bits;
};

struct BFloat16 {
  std::uint16_t bits;
};

// Mono samples from -1 to 1.
struct Audio {
  std::vector<float> samples;
  int sample_rate = 0;
};

namespace detail {

template <class T>
constexpr stallwatch_type type_of() {
  if (std::is_same_v<T, bool>) return STALLWATCH_BOOL;
  if (std::is_same_v<T, float>) return STALLWATCH_FLOAT32;
  if (std::is_same_v<T, double>) return STALLWATCH_FLOAT64;
  if (std::is_same_v<T, Float16>) return STALLWATCH_FLOAT16;
  if (std::is_same_v<T, BFloat16>) return STALLWATCH_BFLOAT16;
  if (!std::is_integral_v<T> || std::is_same_v<T, char>) return STALLWATCH_NO_TENSOR;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? STALLWATCH_INT8 : STALLWATCH_UINT8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? STALLWATCH_INT16 : STALLWATCH_UINT16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? STALLWATCH_INT32 : STALLWATCH_UINT32;
  return std::is_signed_v<T> ? STALLWATCH_INT64 : STALLWATCH_UINT64;
}

template <class T>
using IfElement = std::enable_if_t<type_of<T>() != STALLWATCH_NO_TENSOR, int>;

}  // namespace detail

// A row-major tensor whose copies share its elements. Without a shape it is flat, and takes the shape that the model
// declares.
class Tensor {
 public:
  // These two borrow the elements, which must outlive the tensor.
  template <class T, detail::IfElement<T> = 0>
  Tensor(const T* elements, Shape shape) : type_(detail::type_of<T>()), shape_(std::move(shape)), data_(elements) {}
  template <class T, detail::IfElement<T> = 0>
  Tensor(const std::vector<T>& elements, std::optional<Shape> shape = {})
      : Tensor(elements.data(), fitting(std::move(shape), elements.size())) {}

  template <class T, detail::IfElement<T> = 0>
  Tensor(std::vector<T>&& elements, std::optional<Shape> shape = {})
      : Tensor(std::as_const(elements), std::move(shape)) {
    owner_ = std::make_shared<std::vector<T>>(std::move(elements));
  }
  template <class T, detail::IfElement<T> = 0>
  Tensor(T scalar) : Tensor(std::vector<T>{scalar}, Shape{}) {}
  Tensor(const std::vector<bool>& flags, std::optional<Shape> shape = {})
      : Tensor(std::vector<std::uint8_t>(flags.begin(), flags.end()), std::move(shape)) {
    type_ = STALLWATCH_BOOL;
  }
  Tensor(std::vector<bool>&& flags, std::optional<Shape> shape = {}) : Tensor(std::as_const(flags), std::move(shape)) {}

  // Takes rows of equal length, such as embeddings.
  template <class T, detail::IfElement<T> = 0>
  Tensor(const std::vector<std::vector<T>>& rows)
      : Tensor(flatten(rows), Shape{static_cast<std::int64_t>(rows.size()),
                                    rows.empty() ? 0 : static_cast<std::int64_t>(rows.front().size())}) {}

  Tensor(std::vector<std::string> strings, std::optional<Shape> shape = {})
      : type_(STALLWATCH_STRING), shape_(fitting(std::move(shape), strings.size())) {
    const auto own = std::make_shared<std::pair<std::vector<std::string>, std::vector<stallwatch_text>>>();
    own->first = std::move(strings);
    for (const std::string& text : own->first) own->second.push_back({text.data(), text.size()});
    data_ = own->second.data();
    owner_ = own;
  }
  Tensor(std::string text) : Tensor(std::vector{std::move(text)}, Shape{}) {}
  Tensor(const char* text) : Tensor(std::string(text)) {}

  Tensor(Audio audio) : Tensor(std::move(audio.samples)) { sample_rate_ = audio.sample_rate; }

  Tensor(const stallwatch_tensor& raw, std::shared_ptr<const void> owner)
      : type_(raw.type), shape_(raw.shape, raw.shape + raw.rank), data_(raw.data), owner_(std::move(owner)) {}

  [[nodiscard]] stallwatch_type type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] std::size_t size() const { return count(shape_); }

  // Throws WrongInput unless its elements are of that type.
  template <class T>
  [[nodiscard]] const T* data() const {
    require(detail::type_of<T>());
    return static_cast<const T*>(data_);
  }
  template <class T>
  [[nodiscard]] std::vector<T> values() const {
    return std::vector<T>(data<T>(), data<T>() + size());
  }
  // Converts numbers of any type to floats.
  [[nodiscard]] std::vector<float> floats() const {
    std::vector<float> all(size());
    const stallwatch_tensor raw = view();
    if (stallwatch_tensor_to_floats(&raw, all.data()) == 0) detail::refuse("tensor", "numbers", "strings");
    return all;
  }
  [[nodiscard]] std::vector<std::string> strings() const {
    require(STALLWATCH_STRING);
    std::vector<std::string> all(size());
    std::transform(static_cast<const stallwatch_text*>(data_), static_cast<const stallwatch_text*>(data_) + all.size(),
                   all.begin(), [](stallwatch_text text) { return std::string(text.data, text.data + text.size); });
    return all;
  }

  [[nodiscard]] stallwatch_tensor view(const char* name = nullptr) const {
    return {name, type_, shape_.size(), shape_.data(), data_, sample_rate_};
  }

 private:
  static std::size_t count(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
  }

  static Shape fitting(std::optional<Shape> shape, std::size_t elements) {
    if (!shape) return {static_cast<std::int64_t>(elements)};
    if (std::any_of(shape->begin(), shape->end(), [](std::int64_t size) { return size < 0; }))
      detail::refuse("tensor", "sizes of 0 or more", "a negative one");
    if (count(*shape) != elements)
      detail::refuse("tensor", std::to_string(count(*shape)) + " elements for its shape", std::to_string(elements));
    return std::move(*shape);
  }

  template <class T>
  static std::vector<T> flatten(const std::vector<std::vector<T>>& rows) {
    std::vector<T> flat;
    for (const std::vector<T>& row : rows) {
      if (row.size() != rows.front().size())
        detail::refuse("tensor", "rows of " + std::to_string(rows.front().size()),
                       "one of " + std::to_string(row.size()));
      flat.insert(flat.end(), row.begin(), row.end());
    }
    return flat;
  }

  void require(stallwatch_type type) const {
    if (type != type_) detail::refuse("tensor", stallwatch_type_name(type), stallwatch_type_name(type_));
  }

  stallwatch_type type_;
  Shape shape_;
  const void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  int sample_rate_ = 0;
};

}  // namespace stallwatch
