// What the parts of the extension share. All of it is used with the GIL held.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stallwatch/stallwatch.h>
#include <structmember.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

namespace stallwatch::native {

// Each adds its types and functions to the module, and returns false with an exception set.
bool add_enums(PyObject* module);
bool add_events(PyObject* module);
bool add_span(PyObject* module);
bool add_channel(PyObject* module);
bool add_wrapper(PyObject* module);
bool add_locks(PyObject* module);
bool add_function_patch(PyObject* module);
bool add_queues(PyObject* module);
bool add_async_queues(PyObject* module);
bool add_pools(PyObject* module);
bool add_tensors(PyObject* module);
bool add_training(PyObject* module);
bool add_metrics(PyObject* module);
bool add_profiling(PyObject* module);
bool add_model_calls(PyObject* module);
bool add_loader_hooks(PyObject* module);
bool add_step_hooks(PyObject* module);
bool add_iteration_counter(PyObject* module);
bool add_progress(PyObject* module);
bool add_memory(PyObject* module);
bool add_device_waits(PyObject* module);
bool add_arrays(PyObject* module);
bool add_models(PyObject* module);
bool add_generation(PyObject* module);
bool add_jit_calls(PyObject* module);
bool add_environment(PyObject* module);

bool is_iteration_counter(PyObject* object);

// The extension may be loaded under two names, and then shares its types.
inline bool add_type(PyObject* module, PyObject*& type, PyType_Spec& spec) {
  if (type == nullptr) type = PyType_FromSpec(&spec);
  return type != nullptr && PyModule_AddType(module, reinterpret_cast<PyTypeObject*>(type)) == 0;
}

template <class Object>
Object* allocate(PyObject* type) {
  return reinterpret_cast<Object*>(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type), 0));
}

inline void free_object(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

inline PyObject* none() { return Py_NewRef(Py_None); }

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

// Puts the exception that is being raised aside for a moment.
class KeepException {
 public:
  KeepException() { PyErr_Fetch(&type_, &error_, &traceback_); }
  KeepException(const KeepException&) = delete;
  KeepException& operator=(const KeepException&) = delete;
  ~KeepException() { PyErr_Restore(type_, error_, traceback_); }

 private:
  PyObject* type_ = nullptr;
  PyObject* error_ = nullptr;
  PyObject* traceback_ = nullptr;
};

inline std::uint32_t clamp_count(long long count) {
  return static_cast<std::uint32_t>(std::clamp<long long>(count, 0, UINT32_MAX));
}

// 0 for anything but a whole number.
inline std::uint32_t count_in(PyObject* number) {
  int overflow = 0;
  return PyLong_Check(number) ? clamp_count(PyLong_AsLongLongAndOverflow(number, &overflow)) : 0;
}

template <class Function>
PyCFunction method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

template <class Function>
void* slot(Function* function) {
  return reinterpret_cast<void*>(function);
}

// 0, with no exception left set, for what has no UTF-8 form.
stallwatch_name intern(PyObject* text);

}  // namespace stallwatch::native
