// Stands in for a Python function, and calls a hook's callbacks around it.
//
// It is no Python frame, so tracebacks, warnings and logging see the same callers as without it. To
// inspect, pickle and mock it passes for the function. A callback's fault never reaches the job.
#include <algorithm>
#include <array>

#include "channel.hpp"
#include "phases.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

// A callback in C++, which is called with nothing of CPython's in between.
struct Direct {
  PyCFunction function = nullptr;
  PyObject* self = nullptr;
  int convention = 0;

  static Direct of(PyObject* callback) {
    if (!PyCFunction_Check(callback)) return {};
    return {PyCFunction_GetFunction(callback), PyCFunction_GetSelf(callback), PyCFunction_GetFlags(callback)};
  }

  template <class... Arguments>
  PyObject* operator()(Arguments... arguments) const {
    return reinterpret_cast<PyObject* (*)(PyObject*, Arguments...)>(slot(function))(self, arguments...);
  }
};

struct Wrapper {
  PyObject base;
  PyObject* function;
  PyObject* before;    // (*args, **keywords) -> token; None skips the rest. A Channel names the wait's channel.
  PyObject* after;     // (token, result, error); Laps that it returns take the place of the result
  PyObject* is_fault;  // (error) -> False for one that belongs to the job, such as Ctrl-C
  int reason;          // what a wait inside the call is for; -1 for no label
  int blocks;          // the whole call is that wait
  int phase;           // of a training loop, for the length of the call; -1 for none
  bool turned_off;
  Direct direct_before;
  Direct direct_after;
  PyObject* weak_references;

  std::array<PyObject**, 4> references() { return {&function, &before, &after, &is_fault}; }
};

PyObject* method_type = nullptr;
PyObject* swap_frame_compiler = nullptr;  // (compiler) -> the one before

// In a compiled function, torch would compile our callbacks too.
class Uncompiled {
 public:
  Uncompiled() : compiler_(swap(Py_None)) {}
  Uncompiled(const Uncompiled&) = delete;
  Uncompiled& operator=(const Uncompiled&) = delete;
  ~Uncompiled() {
    if (!compiler_ || compiler_.get() == Py_None) return;
    const KeepException keep;
    swap(compiler_.get());
  }

 private:
  static Reference swap(PyObject* compiler) {
    return Reference(swap_frame_compiler != nullptr
                         ? PyObject_CallFunctionObjArgs(swap_frame_compiler, compiler, nullptr)
                         : nullptr);
  }

  Reference compiler_;
};

Wrapper& wrapper_of(PyObject* self) { return *reinterpret_cast<Wrapper*>(self); }

PyObject* take_exception() {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (error != nullptr && traceback != nullptr) PyException_SetTraceback(error, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return error;
}

// Takes the reference.
PyObject* raise(PyObject* error) {
  PyErr_Restore(Py_NewRef(reinterpret_cast<PyObject*>(Py_TYPE(error))), error, PyException_GetTraceback(error));
  return nullptr;
}

// None after a fault of ours; null only with an exception that belongs to the job.
PyObject* call_back(Wrapper& wrapper, const auto& call) {
  const HookCost cost;
  const Uncompiled uncompiled;
  PyObject* result = call();
  if (result != nullptr && PyErr_Occurred() == nullptr) return result;
  Py_XDECREF(result);

  PyObject* error = take_exception();
  if (error == nullptr) return none();
  PyObject* is_ours = PyObject_CallFunctionObjArgs(wrapper.is_fault, error, nullptr);
  Py_XDECREF(is_ours);  // True or False, so still alive
  if (is_ours == Py_False) return raise(error);
  Py_DECREF(error);
  if (is_ours == nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) return nullptr;
  PyErr_Clear();  // as at the recursion limit, which passes
  wrapper.turned_off = is_ours != nullptr;
  return none();
}

PyObject* call_labelled(const Wrapper& wrapper, PyObject* token, PyObject* args, PyObject* keywords) {
  const auto reason = static_cast<stallwatch_wait>(std::max(wrapper.reason, 0));
  const bool labelled = wrapper.reason >= 0 && put_label(reason, channel_in(token));
  const bool waits = wrapper.blocks != 0 && begin_wait({.reason = reason});
  const bool in_phase = wrapper.phase >= 0 && token != Py_None;
  if (in_phase) enter_phase(static_cast<Phase>(wrapper.phase));
  PyObject* result = PyObject_Call(wrapper.function, args, keywords);
  if (in_phase) leave_phase(static_cast<Phase>(wrapper.phase));
  if (waits) end_wait();
  if (labelled) this_thread.label.reset();
  return result;
}

PyObject* call_before(Wrapper& wrapper, PyObject* args, PyObject* keywords) {
  return call_back(wrapper, [&] {
    const Direct& direct = wrapper.direct_before;
    if (direct.convention == (METH_VARARGS | METH_KEYWORDS)) return direct(args, keywords);
    return PyObject_Call(wrapper.before, args, keywords);
  });
}

PyObject* call_after(Wrapper& wrapper, PyObject* token, PyObject* result) {
  PyObject* error = result == nullptr ? take_exception() : nullptr;
  PyObject* outcome = call_back(wrapper, [&] {
    const std::array args{token, result != nullptr ? result : Py_None, error != nullptr ? error : Py_None};
    if (wrapper.direct_after.convention == METH_FASTCALL) return wrapper.direct_after(args.data(), std::ssize(args));
    return PyObject_CallFunctionObjArgs(wrapper.after, args[0], args[1], args[2], nullptr);
  });
  if (outcome == nullptr) {
    Py_XDECREF(result);
    Py_XDECREF(error);
    return nullptr;
  }
  if (error == nullptr && is_laps(outcome)) std::swap(result, outcome);
  Py_DECREF(outcome);
  return error != nullptr ? raise(error) : result;
}

[[gnu::hot]] PyObject* call(PyObject* self, PyObject* args, PyObject* keywords) {
  Wrapper& wrapper = wrapper_of(self);
  if (wrapper.turned_off || stallwatch_recording() == 0) return PyObject_Call(wrapper.function, args, keywords);
  // With no `before`, the token is the first argument.
  PyObject* token = wrapper.before != Py_None ? call_before(wrapper, args, keywords)
                                              : Py_NewRef(PyTuple_Size(args) > 0 ? PyTuple_GetItem(args, 0) : Py_True);
  if (token == nullptr) return nullptr;
  PyObject* result = call_labelled(wrapper, token, args, keywords);
  if (token != Py_None && wrapper.after != Py_None) result = call_after(wrapper, token, result);
  Py_DECREF(token);
  return result;
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  Wrapper given{};
  if (PyArg_ParseTuple(args, "OOOOipi", &given.function, &given.before, &given.after, &given.is_fault, &given.reason,
                       &given.blocks, &given.phase) == 0) {
    return nullptr;
  }
  auto* wrapper = allocate<Wrapper>(reinterpret_cast<PyObject*>(type));
  if (wrapper == nullptr) return nullptr;
  given.base = wrapper->base;
  given.direct_before = Direct::of(given.before);
  given.direct_after = Direct::of(given.after);
  *wrapper = given;
  for (PyObject** reference : wrapper->references()) Py_INCREF(*reference);
  return &wrapper->base;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  for (PyObject** reference : wrapper_of(self).references()) Py_VISIT(*reference);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  for (PyObject** reference : wrapper_of(self).references()) Py_XDECREF(*reference);
  free_object(self);
}

PyObject* bind(PyObject* self, PyObject* instance, PyObject*) {
  if (instance == nullptr || instance == Py_None) return Py_NewRef(self);
  return PyObject_CallFunctionObjArgs(method_type, self, instance, nullptr);
}

PyObject* get_attribute(PyObject* self, PyObject* name) {
  for (const char* own : {"__call__", "__get__", "__reduce_ex__"}) {
    if (PyUnicode_CompareWithASCIIString(name, own) == 0) return PyObject_GenericGetAttr(self, name);
  }
  return PyObject_GetAttr(wrapper_of(self).function, name);
}

int set_attribute(PyObject* self, PyObject* name, PyObject* value) {
  return PyObject_SetAttr(wrapper_of(self).function, name, value);
}

PyObject* describe(PyObject* self) { return PyObject_Repr(wrapper_of(self).function); }

// By name, as functions are, so that the pickle loads where we are not installed.
PyObject* reduce(PyObject* self, PyObject*) {
  return PyObject_GetAttrString(wrapper_of(self).function, "__qualname__");
}

template <PyObject*& Setting>
PyObject* set(PyObject*, PyObject* value) {
  Setting = Py_NewRef(value);
  return none();
}

PyObject* nothing(PyObject*, PyObject* const*, Py_ssize_t, PyObject*) { return none(); }

}  // namespace

bool add_wrapper(PyObject* module) {
  static PyMethodDef methods[] = {{"__reduce_ex__", reduce, METH_O}, {}};
  static PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET, offsetof(Wrapper, weak_references), READONLY}, {}};
  static PyType_Slot slots[] = {{Py_tp_members, members},
                                {Py_tp_new, slot(create)},
                                {Py_tp_dealloc, slot(destroy)},
                                {Py_tp_traverse, slot(traverse)},
                                {Py_tp_call, slot(call)},
                                {Py_tp_descr_get, slot(bind)},
                                {Py_tp_getattro, slot(get_attribute)},
                                {Py_tp_setattro, slot(set_attribute)},
                                {Py_tp_repr, slot(describe)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec{
      "stallwatch._native.Wrapper", sizeof(Wrapper), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE, slots};
  static PyMethodDef functions[] = {{"set_method_type", set<method_type>, METH_O},
                                    {"nothing", method(nothing), METH_FASTCALL | METH_KEYWORDS},
                                    {"shield_from_compiler", set<swap_frame_compiler>, METH_O},
                                    {}};
  static PyObject* type = nullptr;
  return add_type(module, type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
