// The torch calls that block until a GPU has caught up. Each is only timed, and looked into if it took long.
#include <array>
#include <cstdio>
#include <cstring>

#include "builtin_patch.hpp"
#include "gpu/hook_api.hpp"
#include "training.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

constexpr Nanos kShortestWait = 50 * kMicrosecond;

// watch_device_waits sets these three.
PyObject* tensor_type = nullptr;
PyObject* is_overridden = nullptr;
PyObject* after_wait = nullptr;

// Asking a subclass, or under a mode, would run the job's own code.
std::optional<bool> is_on_gpu(PyObject* value) {
  if (value == nullptr || PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject*>(tensor_type)) == 0 ||
      Reference(PyObject_CallFunctionObjArgs(is_overridden, value, nullptr)).get() != Py_False) {
    return std::nullopt;
  }
  return Reference(PyObject_GetAttrString(value, "is_cuda")).get() == Py_True;
}

stallwatch_name name_place(const char* call) {
  auto* frame = PyEval_GetFrame();
  Reference caller(Py_XNewRef(reinterpret_cast<PyObject*>(frame)));
  const char* path = "";
  Reference file;
  // torch.cuda.synchronize() and the printing of a tensor are a few frames deep in torch.
  for (int depth = 0; depth < 8 && caller && caller.get() != Py_None; ++depth) {
    frame = reinterpret_cast<PyFrameObject*>(caller.get());
    file.reset(
        PyObject_GetAttrString(Reference(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame))).get(), "co_filename"));
    path = file ? PyUnicode_AsUTF8AndSize(file.get(), nullptr) : nullptr;
    if (path == nullptr ||
        (std::strstr(path, "/torch/cuda/") == nullptr && std::strstr(path, "/torch/_tensor") == nullptr))
      break;
    caller.reset(PyObject_GetAttrString(caller.get(), "f_back"));
  }
  const std::string_view whole = path != nullptr ? path : "";
  std::array<char, 200> text;
  const int size =
      std::snprintf(text.data(), text.size(), "%s%c%s() in %s:%d", kDeviceWaits, kDomainSeparator, call,
                    whole.data() + (whole.rfind('/') + 1), frame != nullptr ? PyFrame_GetLineNumber(frame) : 0);
  return stallwatch_intern(text.data(), std::min<std::size_t>(size, text.size() - 1));
}

// `why` says from the call's tensor and its result whether it waited for a GPU.
PyObject* time_call(const BuiltinCall& call, const auto& why) {
  if (stallwatch_recording() == 0 || hook_state.is_profiling) return call.proceed();
  const Nanos begin = monotonic_now();
  PyObject* result = call.proceed();
  const Nanos duration = monotonic_now() - begin;
  if (duration < kShortestWait || result == nullptr || this_thread.muted) return result;
  if (const Blocked blocked = why(call.self, result); blocked != Blocked::no) {
    if (is_loop_thread() || tracker.is_on_autograd_thread()) stallwatch_hook_device_blocked(blocked, duration);
    const char* name = call.original.ml_name;
    stallwatch_hook_emit(Kind::device_wait,
                         name_place(std::strstr(name, "ynchronize") != nullptr ? "synchronize" : name),
                         clamp_count(duration / kMicrosecond));
    // It guards itself, so whatever it raises is the job's, such as a KeyboardInterrupt.
    PyErr_Clear();
    if (!Reference(PyObject_CallNoArgs(after_wait))) Py_CLEAR(result);
    return result;
  }
  PyErr_Clear();
  return result;
}

PyObject* read_value(const BuiltinCall& call) {
  return time_call(
      call, [](PyObject* tensor, PyObject*) { return is_on_gpu(tensor) == true ? Blocked::for_result : Blocked::no; });
}

bool is_non_blocking(const BuiltinCall& call) {
  if (call.original.ml_flags != (METH_VARARGS | METH_KEYWORDS)) return false;
  auto* values = static_cast<PyObject*>(call.words[0]);
  auto* keywords = static_cast<PyObject*>(call.words[1]);
  for (Py_ssize_t i = 0; i < PyTuple_Size(values); ++i) {
    if (PyTuple_GetItem(values, i) == Py_True) return true;
  }
  return keywords != nullptr && PyDict_GetItemString(keywords, "non_blocking") == Py_True;
}

PyObject* move(const BuiltinCall& call) {
  return time_call(call, [&](PyObject* from, PyObject* to) {
    const auto was = from != to && !is_non_blocking(call) ? is_on_gpu(from) : std::nullopt;
    return !was || is_on_gpu(to) != !*was ? Blocked::no : *was ? Blocked::for_result : Blocked::for_upload;
  });
}

PyObject* synchronize(const BuiltinCall& call) {
  return time_call(call, [](PyObject*, PyObject*) { return Blocked::for_result; });
}

PyObject* watch_device_waits(PyObject*, PyObject* args) {
  if (PyArg_ParseTuple(args, "OOO", &tensor_type, &is_overridden, &after_wait) == 0) return nullptr;
  Py_INCREF(args);
  bool fits = true;
  for (const char* name :
       {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "masked_select"})
    fits = patch_builtin(tensor_type, name, read_value) && fits;
  for (const char* name : {"to", "cpu", "cuda"}) fits = patch_builtin(tensor_type, name, move) && fits;
  return PyBool_FromLong(fits ? 1 : 0);
}

// Takes a built-in function, or a type with a method of that name.
PyObject* watch_synchronize(PyObject*, PyObject* what) {
  return PyBool_FromLong(
      (PyType_Check(what) ? patch_builtin(what, "synchronize", synchronize) : patch_function(what, synchronize)) ? 1
                                                                                                                 : 0);
}

PyObject* time_stream(PyObject*, PyObject* handle) {
  void* stream = PyLong_AsVoidPtr(handle);
  return PyErr_Occurred() != nullptr ? nullptr : PyBool_FromLong(time_phases_on(stream) ? 1 : 0);
}

PyObject* yield_cupti(PyObject*, PyObject*) {
  stallwatch_hook_yield_cupti();
  return none();
}

}  // namespace

bool add_device_waits(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_device_waits", watch_device_waits, METH_VARARGS},
                                    {"watch_synchronize", watch_synchronize, METH_O},
                                    {"time_stream", time_stream, METH_O},
                                    {"yield_cupti", yield_cupti, METH_NOARGS},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
