// Reads a loss straight from its tensor's memory. item() would cost a sixth of all that we add to a step, and looking
// up by name what is asked here a tenth.
#pragma once

#include <bit>
#include <cstring>

#include "builtin_patch.hpp"

namespace stallwatch::native {

class TensorNumber {
 public:
  TensorNumber() = default;

  // `base` is the built-in base class of `tensor_type`. If it is not as expected, no tensor has a number.
  // `has_mode` tells whether a torch function mode is on, which would see these queries.
  TensorNumber(PyObject* tensor_type, PyObject* base, PyObject* float_type, PyObject* has_mode)
      : float_type_(float_type),
        has_mode_(has_mode),
        is_cpu_(property_of(base, "is_cpu")),
        dtype_(property_of(base, "dtype")),
        numel_(query_of(base, "numel")),
        data_ptr_(query_of(base, "data_ptr")) {
    if (is_cpu_ != nullptr && dtype_ != nullptr && numel_ != nullptr && data_ptr_ != nullptr) type_ = tensor_type;
  }

  // Null unless it is one float32 in the host's memory.
  const float* in(PyObject* tensor) const {
    const auto ask = [&](PyCFunction query) -> std::uintptr_t {
      const Reference answer(query(tensor, nullptr));
      return answer && PyLong_CheckExact(answer.get()) ? PyLong_AsSize_t(answer.get()) : 0;
    };
    const bool is_at_hand = reinterpret_cast<PyObject*>(Py_TYPE(tensor)) == type_ &&
                            Reference(PyObject_CallNoArgs(has_mode_)).get() == Py_False &&
                            Reference(is_cpu_(tensor, nullptr)).get() == Py_True &&
                            Reference(dtype_(tensor, nullptr)).get() == float_type_ && ask(numel_) == 1;
    const std::uintptr_t address = is_at_hand ? ask(data_ptr_) : 0;
    if (address != 0 && address != UINTPTR_MAX) return std::bit_cast<const float*>(address);
    PyErr_Clear();
    return nullptr;
  }

 private:
  static getter property_of(PyObject* type, const char* name) {
    const auto* entry = static_cast<PyGetSetDef*>(PyType_GetSlot(reinterpret_cast<PyTypeObject*>(type), Py_tp_getset));
    for (; entry != nullptr && entry->name != nullptr; ++entry) {
      if (std::strcmp(entry->name, name) == 0 && entry->closure == nullptr) return entry->get;
    }
    return nullptr;
  }

  static PyCFunction query_of(PyObject* type, const char* name) {
    const PyMethodDef entry = find_builtin(type, name);
    return entry.ml_flags == METH_NOARGS ? entry.ml_meth : nullptr;
  }

  PyObject* type_ = nullptr;
  PyObject* float_type_ = nullptr;
  PyObject* has_mode_ = nullptr;
  getter is_cpu_ = nullptr;
  getter dtype_ = nullptr;
  PyCFunction numel_ = nullptr;
  PyCFunction data_ptr_ = nullptr;
};

}  // namespace stallwatch::native
