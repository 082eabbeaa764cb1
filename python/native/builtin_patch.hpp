// Hooks a method of a built-in type in the type's own method table. The type, its instances and
// methods that were bound earlier stay what they are, which no subclass or proxy could achieve.
#pragma once

#include <array>

#include "native.hpp"

namespace stallwatch::native {

// A call in any of CPython's conventions, which differ between its versions. All pass up to five words.
struct BuiltinCall {
  const PyMethodDef& original;
  PyObject* self;
  std::array<void*, 4> words;
  void* context = nullptr;  // It is what patch_function was given.

  [[nodiscard]] PyObject* proceed() const;
  [[nodiscard]] bool has_arguments() const;
  // The positional one, or null. Only for a method that takes a vector of arguments.
  [[nodiscard]] PyObject* first_argument() const;
  // Returns false if its `block` or `blocking` argument, which comes first, is false.
  [[nodiscard]] bool may_block() const;
};

using BuiltinHook = PyObject* (*)(const BuiltinCall&);

// Its name is null if the type has no such method.
PyMethodDef find_builtin(PyObject* type, const char* name);

// Passes over a method that this version lacks. False if one cannot be patched.
bool patch_builtin(PyObject* type, const char* name, BuiltinHook hook);

// Does the same for a function of an extension module.
bool patch_function(PyObject* function, BuiltinHook hook, void* context = nullptr);

}  // namespace stallwatch::native
