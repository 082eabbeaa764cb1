// Calls in CPython's vector convention, which the Limited API of 3.10 hides.
#pragma once

#include <initializer_list>

#include "native.hpp"

namespace stallwatch::native {

// The positional arguments, and after them the values of the keywords.
struct Arguments {
  PyObject* const* values = nullptr;
  std::size_t count_and_flag = 0;
  PyObject* keywords = nullptr;  // It is a tuple of names, or null.

  [[nodiscard]] Py_ssize_t count() const { return static_cast<Py_ssize_t>(count_and_flag & (SIZE_MAX >> 1)); }
  // Returns null if there are not that many positional arguments.
  [[nodiscard]] PyObject* at(Py_ssize_t index) const { return index < count() ? values[index] : nullptr; }
};

using VectorCall = PyObject* (*)(PyObject*, PyObject* const*, std::size_t, PyObject*);
inline constexpr unsigned long kHasVectorCall = 1UL << 11;

// How every type object begins, from CPython 3.8 on.
struct TypeLayout {
  PyVarObject base;
  const char* name;
  Py_ssize_t size;
  Py_ssize_t item_size;
  void* destroy;
  Py_ssize_t vector_call_offset;
  void* slots[13];
  unsigned long flags;
};

inline TypeLayout& layout_of(PyTypeObject* type) { return *reinterpret_cast<TypeLayout*>(type); }

// The object's type must have the flag kHasVectorCall.
inline VectorCall& vector_call_of(PyObject* callable) {
  return *reinterpret_cast<VectorCall*>(reinterpret_cast<char*>(callable) +
                                        layout_of(Py_TYPE(callable)).vector_call_offset);
}

PyObject* call_with_tuple(PyObject* callable, Arguments arguments);

inline PyObject* call_object(PyObject* callable, Arguments arguments) {
  const VectorCall call =
      (layout_of(Py_TYPE(callable)).flags & kHasVectorCall) != 0 ? vector_call_of(callable) : nullptr;
  return call != nullptr ? call(callable, arguments.values, arguments.count_and_flag, arguments.keywords)
                         : call_with_tuple(callable, arguments);
}

inline Arguments positional(std::initializer_list<PyObject*> values) { return {values.begin(), values.size()}; }

// The tp_call of a type that has a vector call.
PyObject* call_through_vector(PyObject* callable, PyObject* args, PyObject* keywords);

// For its scope, this thread's Python frames are hidden from sys.settrace, sys.setprofile and sys.monitoring, and so
// from coverage, debuggers and profilers.
class Untraced {
 public:
  Untraced();
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced();

 private:
  PyThreadState* thread_;
};

}  // namespace stallwatch::native
