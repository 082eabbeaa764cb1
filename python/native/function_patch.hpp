// Hooks a Python function in place, by the pointer through which CPython calls it. The function stays the same object
// with the same code under every name that it has, so pickle, inspect, TorchScript and torch.compile see it as it was.
// The hook is no Python frame, so tracebacks, warnings and logging see the same callers too.
#pragma once

#include "calls.hpp"

namespace stallwatch::native {

struct FunctionCall;
using FunctionHook = PyObject* (*)(const FunctionCall&);

struct FunctionPatch {
  FunctionHook hook = nullptr;  // It is null for the function itself, at the end of the chain.
  void* context = nullptr;
  const FunctionPatch* inner = nullptr;
  VectorCall original = nullptr;
};

struct FunctionCall {
  const FunctionPatch& patch;
  PyObject* function;
  Arguments arguments;

  [[nodiscard]] PyObject* proceed() const {
    const FunctionPatch& inner = *patch.inner;
    if (inner.hook != nullptr) return inner.hook({inner, function, arguments});
    return inner.original(function, arguments.values, arguments.count_and_flag, arguments.keywords);
  }
};

bool is_python_function(PyObject* object);

// A later hook runs around the earlier ones, and the same hook and context are put on only once. The function is not
// kept alive. It returns false, with an exception set, for anything but a Python function.
bool patch_python_function(PyObject* function, FunctionHook hook, void* context = nullptr);

// Does the same for the function that `owner` has under `name`.
bool patch_method(PyObject* owner, const char* name, FunctionHook hook, void* context = nullptr);

}  // namespace stallwatch::native
