// Reads the job's containers without running any of its code. None of these leaves an exception set.
#pragma once

#include <cstring>

#include "calls.hpp"

namespace stallwatch::native {

// The Limited API's own checks call into the interpreter, which is a cache miss in the middle of a training step.
inline bool has_type_flag(PyObject* object, unsigned long flag) {
  return (layout_of(Py_TYPE(object)).flags & flag) != 0;
}
inline bool is_tuple(PyObject* object) { return has_type_flag(object, Py_TPFLAGS_TUPLE_SUBCLASS); }
inline bool is_list(PyObject* object) { return has_type_flag(object, Py_TPFLAGS_LIST_SUBCLASS); }
inline bool is_dict(PyObject* object) { return has_type_flag(object, Py_TPFLAGS_DICT_SUBCLASS); }

// Returns a borrowed reference, or null if the object is not a tuple or is too short.
inline PyObject* item_at(PyObject* tuple, Py_ssize_t index) {
  return tuple != nullptr && is_tuple(tuple) && index < Py_SIZE(tuple) ? PyTuple_GetItem(tuple, index) : nullptr;
}

// The length is known only for a list, a tuple or a deque.
inline std::uint32_t length_of(PyObject* items) {
  static const PyTypeObject* deque_type = nullptr;
  if (items == nullptr) return STALLWATCH_UNKNOWN_DEPTH;
  PyTypeObject* type = Py_TYPE(items);
  if (deque_type == nullptr && std::strcmp(layout_of(type).name, "collections.deque") == 0) deque_type = type;
  const bool is_known = type == deque_type || type == &PyList_Type || type == &PyTuple_Type;
  return is_known ? clamp_count(Py_SIZE(items)) : STALLWATCH_UNKNOWN_DEPTH;
}

// Returns null if there is none. No __getattr__ is asked.
inline Reference plain_attribute(PyObject* object, PyObject* name) {
  Reference value(object != nullptr ? PyObject_GenericGetAttr(object, name) : nullptr);
  if (!value) PyErr_Clear();
  return value;
}

inline std::uint32_t length_of_attribute(PyObject* object, PyObject* name) {
  return length_of(plain_attribute(object, name).get());
}

}  // namespace stallwatch::native
