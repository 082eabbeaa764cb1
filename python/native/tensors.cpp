#include "tensors.hpp"

#include <array>
#include <span>

#include "containers.hpp"
#include "gpu/hook_api.hpp"
#include "training.hpp"

namespace stallwatch::native {
namespace {

using steps::Array;
using steps::BatchSize;
using steps::ElementType;

// These two layouts are those of DLPack's major version 1.
struct DlTensor {
  const char* data;
  std::int32_t device_type;
  std::int32_t device;
  std::int32_t dimensions;
  std::uint8_t type_code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;
  std::uint64_t byte_offset;
};

struct DlExchange {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* unused[4];
  int (*view)(void* tensor, DlTensor* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** out);
};

// describe_tensors sets these four.
PyObject* tensor_type = nullptr;
PyObject* user_dict_type = nullptr;
int (*view_by_dlpack)(void*, DlTensor*) = nullptr;
int (*stream_by_dlpack)(std::int32_t, std::int32_t, void**) = nullptr;

std::optional<std::int64_t> pad_id;

struct Keys {
  PyObject* data = PyUnicode_InternFromString("data");
  PyObject* input_ids = PyUnicode_InternFromString("input_ids");
  PyObject* attention_mask = PyUnicode_InternFromString("attention_mask");
};

const Keys& keys() {
  static const Keys interned;
  return interned;
}

ElementType element_type(const DlTensor& tensor) {
  enum Code : std::uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kBool = 6 };
  const auto is = [&](Code code, int bits) { return tensor.type_code == code && tensor.bits == bits; };
  if (is(kFloat, 32)) return ElementType::float32;
  if (is(kInt, 64)) return ElementType::int64;
  if (is(kInt, 32)) return ElementType::int32;
  if (is(kFloat, 64)) return ElementType::float64;
  if (is(kBfloat, 16)) return ElementType::bfloat16;
  return is(kBool, 8) || is(kUnsigned, 8) || is(kInt, 8) ? ElementType::byte : ElementType::other;
}

[[gnu::cold]] std::optional<Array> view_by_python(PyObject* tensor) {
  const Reference answer = ask(Callback::describe_tensor, {tensor});  // It is (address, type, shape, strides).
  PyObject* shape = item_at(answer.get(), 2);
  PyObject* strides = item_at(answer.get(), 3);
  if (strides == nullptr) return std::nullopt;
  Array array{.data = PyLong_AsVoidPtr(item_at(answer.get(), 0)),
              .type = static_cast<ElementType>(count_in(item_at(answer.get(), 1)))};
  for (Py_ssize_t i = 0; item_at(shape, i) != nullptr; ++i)
    array.add_dimension(PyLong_AsLongLong(item_at(shape, i)), PyLong_AsLongLong(item_at(strides, i)));
  return array;
}

// Reads the first entries of a batch without running any of the job's code. It holds them, since to ask Python for a
// view lets other threads change the batch.
class Entries {
 public:
  explicit Entries(PyObject* batch) { add_all(batch); }

  void add_all(PyObject* batch) {
    if (is_tuple(batch)) {
      for (Py_ssize_t i = 0; i < std::min(Py_SIZE(batch), kMostInSequence); ++i) add(PyTuple_GetItem(batch, i));
    } else if (is_list(batch)) {
      for (Py_ssize_t i = 0; i < std::min(Py_SIZE(batch), kMostInSequence); ++i) add(PyList_GetItem(batch, i));
    } else if (is_dict(batch)) {
      add_named(batch);
    } else if (const Reference inner(is_user_dict(batch) ? plain_attribute(batch, keys().data) : nullptr);
               inner && is_dict(inner.get())) {
      add_named(inner.get());
    } else {
      add(batch);
    }
  }

  static bool is_user_dict(PyObject* object) {
    return !is_plain_tensor(object) &&
           PyType_IsSubtype(Py_TYPE(object), reinterpret_cast<PyTypeObject*>(user_dict_type)) != 0;
  }

  [[nodiscard]] std::span<const Reference> all() const { return std::span(entries_).first(count_); }
  // The tensor named input_ids alone, if there is one.
  [[nodiscard]] std::span<const Reference> to_measure() const { return ids_ ? std::span(&ids_, 1) : all(); }
  [[nodiscard]] PyObject* mask() const { return mask_.get(); }

 private:
  static constexpr Py_ssize_t kMostInSequence = 8;

  void add(PyObject* entry) {
    if (count_ < entries_.size()) entries_[count_++].reset(Py_NewRef(entry));
  }

  void add_named(PyObject* dict) {
    if (PyDict_Size(dict) == 0) return;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; count_ < entries_.size() && PyDict_Next(dict, &at, nullptr, &value) != 0;) add(value);
    if (PyObject* ids = PyDict_GetItem(dict, keys().input_ids); is_plain_tensor(ids)) ids_.reset(Py_NewRef(ids));
    mask_.reset(Py_XNewRef(PyDict_GetItem(dict, keys().attention_mask)));
  }

  std::array<Reference, 24> entries_;
  std::size_t count_ = 0;
  Reference ids_;
  Reference mask_;
};

std::optional<steps::Padding> find_padding(PyObject* tensor, const Array& ids, const Entries& entries) {
  if (const std::optional<Array> mask = view_of(entries.mask())) {
    if (const auto padding = steps::padding_by_mask(ids, *mask)) return padding;
  }
  if (ids.data == nullptr) return std::nullopt;
  std::optional<steps::Padding> by_labels;
  for (const Reference& entry : entries.all()) {
    const std::optional<Array> other = entry.get() != tensor ? view_of(entry.get()) : std::nullopt;
    if (!other) continue;
    if (const auto padding = steps::padding_by_unnamed_mask(ids, *other)) return padding;
    if (!by_labels) by_labels = steps::padding_by_labels(ids, *other);
  }
  return by_labels || !pad_id ? by_labels : steps::padding_by_id(ids, *pad_id);
}

BatchSize measure_entries(const Entries& entries, std::int64_t batch_size, int depth);

std::optional<BatchSize> measure_entry(PyObject* entry, const Entries& entries, std::int64_t batch_size, int depth) {
  constexpr int kDeepest = 4;
  if (const std::optional<Array> array = view_of(entry)) {
    if (array->dimensions == 0) return std::nullopt;
    if (!array->is_integer_matrix()) return BatchSize{.samples = array->rows};
    const std::optional<steps::Padding> padding = find_padding(entry, *array, entries);
    return BatchSize{array->rows, array->elements - (padding ? padding->positions : 0), padding};
  }
  if (PyList_CheckExact(entry) || PyTuple_CheckExact(entry)) return BatchSize{.samples = Py_SIZE(entry)};
  if (depth == kDeepest || !(PyDict_CheckExact(entry) || Entries::is_user_dict(entry))) return std::nullopt;
  return measure_entries(Entries(entry), batch_size, depth + 1);
}

// The first entry decides that has tokens or the loader's batch size. A pass's last batch may be shorter.
BatchSize measure_entries(const Entries& entries, std::int64_t batch_size, int depth) {
  std::int64_t shorter = 0;
  for (const Reference& entry : entries.to_measure()) {
    const std::optional<BatchSize> size = measure_entry(entry.get(), entries, batch_size, depth);
    if (!size) continue;
    if (batch_size == 0 || size->samples == batch_size || size->tokens > 0 || size->padding) return *size;
    if (shorter == 0 && size->samples < batch_size) shorter = size->samples;
  }
  return {.samples = shorter > 0 ? shorter : batch_size};
}

// Takes the types Tensor and UserDict, and DLPack's capsule or None.
PyObject* describe_tensors(PyObject*, PyObject* args) {
  PyObject* capsule = nullptr;
  if (PyArg_ParseTuple(args, "O!O!O", &PyType_Type, &tensor_type, &PyType_Type, &user_dict_type, &capsule) == 0) {
    return nullptr;
  }
  Py_INCREF(args);
  const auto* exchange = static_cast<const DlExchange*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  PyErr_Clear();
  view_by_dlpack = exchange != nullptr && exchange->major_version == 1 ? exchange->view : nullptr;
  stream_by_dlpack = view_by_dlpack != nullptr ? exchange->current_stream : nullptr;
  return none();
}

PyObject* set_pad_id(PyObject*, PyObject* id) {
  pad_id = PyLong_CheckExact(id) ? std::optional<std::int64_t>(count_in(id)) : std::nullopt;
  return none();
}

}  // namespace

bool is_plain_tensor(PyObject* object) {
  return object != nullptr && reinterpret_cast<PyObject*>(Py_TYPE(object)) == tensor_type;
}

[[gnu::hot]] std::optional<Array> view_in_place(PyObject* object) {
  constexpr std::int32_t kCpu = 1;
  constexpr std::int32_t kPinned = 3;
  if (view_by_dlpack == nullptr || !is_plain_tensor(object)) return std::nullopt;
  DlTensor tensor{};
  if (view_by_dlpack(object, &tensor) != 0 || (tensor.dimensions > 0 && tensor.strides == nullptr)) {
    PyErr_Clear();
    return std::nullopt;
  }
  const bool is_on_host = tensor.data != nullptr && (tensor.device_type == kCpu || tensor.device_type == kPinned);
  Array array{.data = is_on_host ? tensor.data + tensor.byte_offset : nullptr, .type = element_type(tensor)};
  for (std::int32_t i = 0; i < tensor.dimensions; ++i) array.add_dimension(tensor.shape[i], tensor.strides[i]);
  return array;
}

[[gnu::hot]] const std::uint32_t* start_readback(PyObject* object) {
  constexpr std::int32_t kCuda = 2;
  if (stream_by_dlpack == nullptr || !is_plain_tensor(object)) return nullptr;
  DlTensor tensor{};
  void* stream = nullptr;
  const bool is_one_float = view_by_dlpack(object, &tensor) == 0 && tensor.device_type == kCuda &&
                            tensor.data != nullptr && element_type(tensor) == ElementType::float32 &&
                            (tensor.dimensions == 0 || (tensor.dimensions == 1 && tensor.shape[0] == 1));
  if (is_one_float && stream_by_dlpack(kCuda, tensor.device, &stream) == 0)
    return stallwatch_hook_start_readback(tensor.data + tensor.byte_offset, tensor.device, stream);
  PyErr_Clear();
  return nullptr;
}

std::optional<Array> view_of(PyObject* object) {
  if (!is_plain_tensor(object)) return std::nullopt;
  const std::optional<Array> array = view_in_place(object);
  return array ? array : view_by_python(object);
}

[[gnu::hot]] BatchSize measure_batch(PyObject* batch, std::int64_t batch_size, PyObject* keywords) {
  if (tensor_type == nullptr) return {.samples = batch_size};
  Entries entries(batch);
  if (keywords != nullptr) entries.add_all(keywords);
  return measure_entries(entries, batch_size, 0);
}

bool add_tensors(PyObject* module) {
  static PyMethodDef functions[] = {
      {"describe_tensors", describe_tensors, METH_VARARGS}, {"set_pad_id", set_pad_id, METH_O}, {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
