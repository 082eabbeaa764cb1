// Tensors to and from numpy with no copy, through its array interface, so that any version of it will do.
#pragma once

#include <stallwatch/model.h>

#include <vector>

#include "native.hpp"

namespace stallwatch::native {

void set_numpy(PyObject* asarray, PyObject* array_type);

// The tensors of a dict whose keys are names, or positions. It holds what they point into.
class ModelInputs {
 public:
  // A prepared value may also be (array, sample rate) or (list of bytes, shape). False with no exception set if a
  // value is of no such kind, or is not laid out as a model needs.
  bool read(PyObject* dict, bool is_prepared);

  std::vector<stallwatch_tensor> tensors;

 private:
  bool read_array(PyObject* array, stallwatch_tensor& tensor);
  bool read_strings(PyObject* list, PyObject* shape, stallwatch_tensor& tensor);

  std::vector<Reference> held_;
  std::vector<std::vector<std::int64_t>> shapes_;
  std::vector<std::vector<stallwatch_text>> texts_;
};

// It keeps `owner` alive, whose memory it is. Strings become objects, and bfloat16, which numpy lacks, float32.
PyObject* make_array(const stallwatch_tensor& tensor, PyObject* owner);

inline PyObject* make_text(stallwatch_text text) {
  return PyUnicode_DecodeUTF8(text.data, static_cast<Py_ssize_t>(text.size), "replace");
}

template <class Item>
PyObject* make_list(const Item* items, std::size_t count, const auto& convert) {
  Reference list(PyList_New(static_cast<Py_ssize_t>(count)));
  for (std::size_t i = 0; list && i < count; ++i) {
    PyObject* item = convert(items[i]);
    if (item == nullptr) return nullptr;
    PyList_SetItem(list.get(), static_cast<Py_ssize_t>(i), item);
  }
  return list.release();
}

}  // namespace stallwatch::native
