// Calls a hook's callbacks around a function. A callback's fault never reaches the job, and no tracer sees it run.
//
// A wrapper is put inside a Python or built-in function, which then stays the object that it was. Where that cannot be,
// it stands in for the callable, and passes for it to inspect, pickle and mock. Either way it is no Python frame.
#include "wrapper.hpp"

#include <algorithm>
#include <array>

#include "builtin_patch.hpp"
#include "channel.hpp"
#include "function_patch.hpp"
#include "training.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

struct Wrapper {
  PyObject base;
  PyObject* function;
  PyObject* before;    // It maps the arguments to a token. None skips the rest, and a Channel names the wait's.
  PyObject* after;     // It takes (token, result, error). An IterationCounter that it returns replaces the result.
  PyObject* is_fault;  // It returns False for an error that belongs to the job, such as Ctrl-C.
  int reason;          // It labels a wait inside the call, unless it is -1.
  int blocks;          // If it is set, the whole call is that wait.
  int phase;           // The call is this phase of a training loop, unless it is -1.
  bool turned_off;
  VectorCall vector_call;
  PyObject* weak_references;

  std::array<PyObject**, 4> references() { return {&function, &before, &after, &is_fault}; }
};

PyObject* wrapper_type = nullptr;
PyObject* method_type = nullptr;
const void* interrupted_thread = nullptr;
PyObject* swap_frame_compiler = nullptr;  // It takes a compiler, and returns the one before.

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
    return Reference(swap_frame_compiler != nullptr ? call_object(swap_frame_compiler, positional({compiler}))
                                                    : nullptr);
  }

  Reference compiler_;
};

bool is_wrapper(PyObject* object) { return reinterpret_cast<PyObject*>(Py_TYPE(object)) == wrapper_type; }
Wrapper& wrapper_of(PyObject* self) { return *reinterpret_cast<Wrapper*>(self); }

// Returns None after a fault of ours, and null only with an exception that belongs to the job.
PyObject* call_back(Wrapper& wrapper, PyObject* callback, Arguments arguments) {
  const HookCost cost;
  const Uncompiled uncompiled;
  const Untraced untraced;
  PyObject* result = call_object(callback, arguments);
  if (result != nullptr && PyErr_Occurred() == nullptr) return result;
  Py_XDECREF(result);

  PyObject* error = take_exception();
  if (error == nullptr) return none();
  // As Python ends it empties our modules, while the job's finalizers still call hooked functions. That is no fault.
  if (Py_IsInitialized() == 0) {
    Py_DECREF(error);
    wrapper.turned_off = true;
    return none();
  }
  PyObject* is_ours = PyObject_CallFunctionObjArgs(wrapper.is_fault, error, nullptr);
  Py_XDECREF(is_ours);  // It is True or False, and so stays alive.
  if (is_ours == Py_False) return raise_again(error);
  Py_DECREF(error);
  if (is_ours == nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) return nullptr;
  PyErr_Clear();  // This happens at the recursion limit, which passes.
  wrapper.turned_off = is_ours != nullptr;
  return none();
}

PyObject* call_labelled(const Wrapper& wrapper, PyObject* token, const auto& proceed) {
  const auto reason = static_cast<stallwatch_wait>(std::max(wrapper.reason, 0));
  const bool labelled = wrapper.reason >= 0 && put_label(reason, channel_in(token));
  const bool waits = wrapper.blocks != 0 && begin_wait({.reason = reason});
  const bool in_phase = wrapper.phase >= 0 && token != Py_None;
  if (in_phase) tracker.enter(static_cast<Phase>(wrapper.phase));
  PyObject* result = proceed();
  if (in_phase) tracker.leave(static_cast<Phase>(wrapper.phase));
  if (waits) end_wait();
  if (labelled) this_thread.label.reset();
  return result;
}

PyObject* call_after(Wrapper& wrapper, PyObject* token, PyObject* result) {
  PyObject* error = result == nullptr ? take_exception() : nullptr;
  PyObject* outcome =
      call_back(wrapper, wrapper.after,
                positional({token, result != nullptr ? result : Py_None, error != nullptr ? error : Py_None}));
  if (outcome == nullptr) {
    Py_XDECREF(result);
    Py_XDECREF(error);
    return nullptr;
  }
  if (error == nullptr && is_iteration_counter(outcome)) std::swap(result, outcome);
  Py_DECREF(outcome);
  return error != nullptr ? raise_again(error) : result;
}

PyObject* call_around(Wrapper& wrapper, Arguments arguments, const auto& proceed) {
  if (wrapper.turned_off || stallwatch_recording() == 0) return proceed();
  // With no `before`, the token is the first argument.
  PyObject* token = wrapper.before != Py_None ? call_back(wrapper, wrapper.before, arguments)
                                              : Py_NewRef(arguments.count() > 0 ? arguments.at(0) : Py_True);
  if (token == nullptr) return nullptr;
  PyObject* result = call_labelled(wrapper, token, proceed);
  if (token != Py_None && wrapper.after != Py_None) result = call_after(wrapper, token, result);
  Py_DECREF(token);
  return result;
}

[[gnu::hot]] PyObject* call_stand_in(PyObject* self, PyObject* const* values, std::size_t count, PyObject* keywords) {
  const Arguments arguments{values, count, keywords};
  return call_around(wrapper_of(self), arguments, [&] { return call_object(wrapper_of(self).function, arguments); });
}

[[gnu::hot]] PyObject* call_in_function(const FunctionCall& call) {
  return call_around(*static_cast<Wrapper*>(call.patch.context), call.arguments, [&] { return call.proceed(); });
}

// Every interpreter shares a built-in, and the callbacks belong to the main one.
PyObject* call_in_builtin(const BuiltinCall& call) {
  if (PyInterpreterState_GetID(PyInterpreterState_Get()) != 0) return call.proceed();
  const bool takes_one = call.original.ml_flags == METH_O;
  const Arguments arguments{reinterpret_cast<PyObject* const*>(call.words.data()), takes_one ? 1U : 0U};
  return call_around(*static_cast<Wrapper*>(call.context), arguments, [&] { return call.proceed(); });
}

// Returns False if the wrapper can only stand in for its function. Callbacks fit a built-in only if it has one
// argument.
PyObject* put_inside(PyObject*, PyObject* self) {
  if (!is_wrapper(self)) return PyErr_Format(PyExc_TypeError, "%R is no Wrapper", self);
  Wrapper& wrapper = wrapper_of(self);
  if (is_python_function(wrapper.function)) {
    if (!patch_python_function(wrapper.function, call_in_function, &wrapper)) return nullptr;
  } else {
    const bool has_callbacks = wrapper.before != Py_None || wrapper.after != Py_None;
    const bool fits =
        PyCFunction_Check(wrapper.function) && (!has_callbacks || PyCFunction_GetFlags(wrapper.function) == METH_O);
    if (!fits || !patch_function(wrapper.function, call_in_builtin, &wrapper)) return Py_NewRef(Py_False);
  }
  // It lives for good now, and must not keep the function's module from being finalized.
  Py_INCREF(self);
  Py_DECREF(std::exchange(wrapper.function, none()));
  return Py_NewRef(Py_True);
}

PyObject* call_untraced(PyObject*, PyObject* function) {
  const Untraced untraced;
  return PyObject_CallNoArgs(function);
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
  given.vector_call = call_stand_in;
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

// It is pickled by name, as functions are, so that the pickle loads where we are not installed.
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

PyObject* raise_again(PyObject* error) {
  PyErr_Restore(Py_NewRef(reinterpret_cast<PyObject*>(Py_TYPE(error))), error, PyException_GetTraceback(error));
  return nullptr;
}

Reference ask(PyObject* guard, Arguments arguments) {
  if (!is_wrapper(guard) || wrapper_of(guard).turned_off) return Reference(none());
  return Reference(call_back(wrapper_of(guard), wrapper_of(guard).before, arguments));
}

Reference ask_later_raising(PyObject* guard, Arguments arguments) {
  if (guard == nullptr) return Reference(none());
  const KeepException keep;
  if (Reference answer = ask(guard, arguments)) return answer;
  Py_XDECREF(std::exchange(kept_interruption, take_exception()));
  interrupted_thread = __builtin_thread_pointer();
  return Reference(none());
}

PyObject* raise_interruption(PyObject* result) {
  if (interrupted_thread != __builtin_thread_pointer()) return result;
  Py_XDECREF(result);
  return raise_again(std::exchange(kept_interruption, nullptr));
}

bool add_wrapper(PyObject* module) {
  static PyMethodDef methods[] = {{"__reduce_ex__", reduce, METH_O}, {}};
  static PyMemberDef members[] = {{"__weaklistoffset__", T_PYSSIZET, offsetof(Wrapper, weak_references), READONLY},
                                  {"__vectorcalloffset__", T_PYSSIZET, offsetof(Wrapper, vector_call), READONLY},
                                  {}};
  static PyType_Slot slots[] = {{Py_tp_members, members},
                                {Py_tp_new, slot(create)},
                                {Py_tp_dealloc, slot(destroy)},
                                {Py_tp_traverse, slot(traverse)},
                                {Py_tp_call, slot(call_through_vector)},
                                {Py_tp_descr_get, slot(bind)},
                                {Py_tp_getattro, slot(get_attribute)},
                                {Py_tp_setattro, slot(set_attribute)},
                                {Py_tp_repr, slot(describe)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec{"stallwatch._native.Wrapper", sizeof(Wrapper), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_METHOD_DESCRIPTOR |
                              Py_TPFLAGS_IMMUTABLETYPE | kHasVectorCall,
                          slots};
  static PyMethodDef functions[] = {{"set_method_type", set<method_type>, METH_O},
                                    {"put_inside", put_inside, METH_O},
                                    {"call_untraced", call_untraced, METH_O},
                                    {"nothing", method(nothing), METH_FASTCALL | METH_KEYWORDS},
                                    {"shield_from_compiler", set<swap_frame_compiler>, METH_O},
                                    {}};
  return add_type(module, wrapper_type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
