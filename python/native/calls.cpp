#include "calls.hpp"

// Every CPython that we run on exports it, and it is in the stable ABI from 3.12.
// NOLINTNEXTLINE(readability-redundant-declaration): only some versions of the headers declare it
extern "C" PyObject* PyVectorcall_Call(PyObject* callable, PyObject* args, PyObject* keywords);

// CPython has these from 3.11.
extern "C" [[gnu::weak]] void PyThreadState_EnterTracing(PyThreadState* thread);
extern "C" [[gnu::weak]] void PyThreadState_LeaveTracing(PyThreadState* thread);

namespace stallwatch::native {
namespace {

// CPython calls no tracer while this count is above 0.
int& tracers_running_in_3_10(PyThreadState* thread) {
  struct Layout {
    void* links[4];
    int recursion[3];
    int tracing;
  };
  return reinterpret_cast<Layout*>(thread)->tracing;
}

}  // namespace

PyObject* call_with_tuple(PyObject* callable, Arguments arguments) {
  const Py_ssize_t count = arguments.count();
  const Reference args(PyTuple_New(count));
  if (!args) return nullptr;
  for (Py_ssize_t i = 0; i < count; ++i) PyTuple_SetItem(args.get(), i, Py_NewRef(arguments.values[i]));
  if (arguments.keywords == nullptr) return PyObject_Call(callable, args.get(), nullptr);
  const Reference keywords(PyDict_New());
  if (!keywords) return nullptr;
  for (Py_ssize_t i = 0; i < PyTuple_Size(arguments.keywords); ++i) {
    if (PyDict_SetItem(keywords.get(), PyTuple_GetItem(arguments.keywords, i), arguments.values[count + i]) != 0)
      return nullptr;
  }
  return PyObject_Call(callable, args.get(), keywords.get());
}

PyObject* call_through_vector(PyObject* callable, PyObject* args, PyObject* keywords) {
  return PyVectorcall_Call(callable, args, keywords);
}

Untraced::Untraced() : thread_(PyThreadState_Get()) {
  if (PyThreadState_EnterTracing != nullptr) {
    PyThreadState_EnterTracing(thread_);
  } else {
    ++tracers_running_in_3_10(thread_);
  }
}

Untraced::~Untraced() {
  if (PyThreadState_LeaveTracing != nullptr) {
    PyThreadState_LeaveTracing(thread_);
  } else {
    --tracers_running_in_3_10(thread_);
  }
}

}  // namespace stallwatch::native
