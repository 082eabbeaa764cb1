// Sees a torch model being called, without anything that torch.compile, pickle or a traceback could see.
//
// Every module's call asks a built-in function whether the JIT is tracing, and so does every compiled function. The
// hook is inside that built-in. For the outermost call it leaves a sentinel on the calling frame, whose release tells
// that the call has returned. Calls within it cost one branch.
#include <algorithm>
#include <array>

#include "builtin_patch.hpp"
#include "phases.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

// As watch_models was given them.
PyObject* is_grad_enabled = nullptr;
PyObject* module_call_code = nullptr;
PyObject* on_first_call = nullptr;  // (the frame's variables), for the first call of a forward pass
PyObject* on_loss = nullptr;        // (name, arguments, result), for a loss function outside training

PyObject* sentinel_type = nullptr;
PyObject* watched_parameter = nullptr;  // a weak reference
bool wants_first_call = true;
bool is_switched_off = false;
std::array<const void*, 8> trained_models{};  // compared, never followed
std::size_t models_trained = 0;

struct OpenCall {
  const void* sentinel = nullptr;
  stallwatch_name name = kNoName;  // of a call outside the training loop
  Nanos began = 0;                 // of a compiled one that may be the optimizer's
  long long version = 0;
};
constinit thread_local OpenCall open_call;

struct Names {
  PyObject* f_code = PyUnicode_InternFromString("f_code");
  PyObject* f_locals = PyUnicode_InternFromString("f_locals");
  PyObject* f_trace = PyUnicode_InternFromString("f_trace");
  PyObject* co_name = PyUnicode_InternFromString("co_name");
  PyObject* self = PyUnicode_InternFromString("self");
  PyObject* fn = PyUnicode_InternFromString("fn");
  PyObject* training = PyUnicode_InternFromString("training");
  PyObject* name = PyUnicode_InternFromString("__name__");
  PyObject* version = PyUnicode_InternFromString("_version");
};

const Names& names() {
  static const Names interned;
  return interned;
}

Reference attribute(PyObject* object, PyObject* name) {
  return Reference(object != nullptr ? PyObject_GetAttr(object, name) : nullptr);
}

// It counts changes made in place.
long long parameter_version() {
  const Reference parameter(watched_parameter != nullptr ? PyObject_CallNoArgs(watched_parameter) : nullptr);
  const Reference version = attribute(parameter.get(), names().version);
  PyErr_Clear();
  return version && PyLong_CheckExact(version.get()) ? PyLong_AsLongLong(version.get()) : 0;
}

void end_call() {
  const OpenCall call = std::exchange(open_call, {});
  if (call.name != kNoName) stallwatch_call_end(call.name);
  Machine* machine = own_machine();
  if (machine == nullptr) return;
  machine->return_from_model();
  if (call.began != 0 && machine->is_in_forward() && parameter_version() != call.version)
    machine->it_was_the_optimizer(monotonic_now() - call.began);
}

void release_sentinel(PyObject* self) {
  if (open_call.sentinel == self) {
    const KeepException keep;
    end_call();
  }
  free_object(self);
}

// A tracer that the job starts later may call it.
PyObject* trace_nothing(PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); }

bool leave_sentinel(PyObject* frame) {
  const Reference tracer = attribute(frame, names().f_trace);
  if (tracer.get() != Py_None) return false;  // a debugger's
  const Reference sentinel(allocate<PyObject>(sentinel_type));
  if (!sentinel || PyObject_SetAttr(frame, names().f_trace, sentinel.get()) != 0) return false;
  open_call.sentinel = sentinel.get();
  return true;
}

Reference variable(const Reference& variables, PyObject* name) {
  return Reference(variables ? PyObject_GetItem(variables.get(), name) : nullptr);
}

void begin_call_outside_training(PyObject* frame, bool is_compiled) {
  const Reference callee = variable(attribute(frame, names().f_locals), is_compiled ? names().fn : names().self);
  if (!callee) return;
  const Reference name =
      attribute(is_compiled ? callee.get() : reinterpret_cast<PyObject*>(Py_TYPE(callee.get())), names().name);
  if (!name || !PyUnicode_Check(name.get())) return;
  stallwatch_call_begin(open_call.name = intern(name.get()));
}

// False with an exception that belongs to the job.
bool begin_call_in_training(Machine& machine, PyObject* frame, bool is_compiled) {
  ModelCall call{.with_gradients = Reference(PyObject_CallNoArgs(is_grad_enabled)).get() == Py_True};
  if (is_compiled && call.with_gradients) open_call = {open_call.sentinel, kNoName, monotonic_now(), parameter_version()};
  if (call.with_gradients && machine.is_in_forward()) return true;

  const Reference variables = attribute(frame, names().f_locals);
  const Reference callee = variable(variables, is_compiled ? names().fn : names().self);
  if (!is_compiled) call.in_training_mode = attribute(callee.get(), names().training).get() != Py_False;
  PyErr_Clear();
  const bool is_known = std::ranges::contains(trained_models, callee.get());
  if (call.with_gradients && !is_known) trained_models[models_trained++ % trained_models.size()] = callee.get();
  call.is_of_the_trained_model = is_known || models_trained == 0;
  machine.call_model(call);
  if (!wants_first_call || !call.with_gradients || !variables) return true;
  return Reference(PyObject_CallFunctionObjArgs(on_first_call, variables.get(), nullptr)) != nullptr;
}

bool is_the_caller(PyObject* frame, bool is_compiled) {
  const Reference code = attribute(frame, names().f_code);
  if (!is_compiled) return code.get() == module_call_code;
  const Reference name = attribute(code.get(), names().co_name);
  return name && (PyUnicode_CompareWithASCIIString(name.get(), "compile_wrapper") == 0 ||
                  PyUnicode_CompareWithASCIIString(name.get(), "_fn") == 0);
}

[[gnu::noinline]] bool begin_call(bool is_compiled) {
  Machine* machine = own_machine();
  if (machine != nullptr ? machine->ignores_models() : this_thread.loads_batches || is_lent_by_backward()) return true;
  const HookCost cost;
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  if (is_the_caller(frame, is_compiled) && leave_sentinel(frame)) {
    if (machine != nullptr) return begin_call_in_training(*machine, frame, is_compiled);
    begin_call_outside_training(frame, is_compiled);
  }
  PyErr_Clear();
  return true;
}

template <bool IsCompiled>
PyObject* on_tracing_query(const BuiltinCall& call) {
  if (open_call.sentinel == nullptr && stallwatch_recording() != 0 && !is_switched_off && !begin_call(IsCompiled))
    return nullptr;
  return call.proceed();
}

PyObject* on_loss_function(const BuiltinCall& call) {
  PyObject* result = call.proceed();
  const Machine* machine = own_machine();
  if (result == nullptr || machine == nullptr || !machine->may_be_evaluating()) return result;
  if (Reference(PyObject_CallFunction(on_loss, "sOO", call.original.ml_name, call.words[0], result))) return result;
  Py_DECREF(result);
  return nullptr;
}

PyObject* misfit(PyObject* function) {
  return PyErr_Format(PyExc_TypeError, "%R is not the built-in function that was expected", function);
}

PyObject* watch_models(PyObject*, PyObject* args) {
  PyObject* asked_by_modules = nullptr;
  PyObject* asked_by_compiled = nullptr;
  if (PyArg_ParseTuple(args, "OOOOO", &asked_by_modules, &asked_by_compiled, &module_call_code, &is_grad_enabled,
                       &on_first_call) == 0) {
    return nullptr;
  }
  for (PyObject* kept : {module_call_code, is_grad_enabled, on_first_call}) Py_INCREF(kept);
  if (!patch_function(asked_by_modules, on_tracing_query<false>)) return misfit(asked_by_modules);
  return patch_function(asked_by_compiled, on_tracing_query<true>) ? none() : misfit(asked_by_compiled);
}

PyObject* watch_loss(PyObject*, PyObject* args) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(args, "OO", &function, &on_loss) == 0) return nullptr;
  Py_INCREF(on_loss);
  const bool takes_a_tuple = PyCFunction_Check(function) && (PyCFunction_GetFlags(function) & METH_VARARGS) != 0;
  return takes_a_tuple && patch_function(function, on_loss_function) ? none() : misfit(function);
}

PyObject* watch_parameter(PyObject*, PyObject* reference) {
  Py_XDECREF(std::exchange(watched_parameter, Py_NewRef(reference)));
  return none();
}

template <bool& Flag>
PyObject* set_flag(PyObject*, PyObject* value) {
  Flag = value == Py_True;
  return none();
}

PyObject* load_batches_here(PyObject*, PyObject* value) {
  this_thread.loads_batches = value == Py_True;
  return none();
}

}  // namespace

// An exception that the job keeps also keeps the frame, and with it the sentinel.
void abandon_model_call() {
  if (open_call.sentinel == nullptr) return;
  open_call.began = 0;
  end_call();
}

bool add_model_calls(PyObject* module) {
  static PyType_Slot slots[] = {{Py_tp_dealloc, slot(release_sentinel)}, {Py_tp_call, slot(trace_nothing)}, {}};
  static PyType_Spec spec{"stallwatch._native.Sentinel", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
  static PyMethodDef functions[] = {{"watch_models", watch_models, METH_VARARGS},
                                    {"watch_loss", watch_loss, METH_VARARGS},
                                    {"watch_parameter", watch_parameter, METH_O},
                                    {"want_first_calls", set_flag<wants_first_call>, METH_O},
                                    {"ignore_models", set_flag<is_switched_off>, METH_O},
                                    {"load_batches_here", load_batches_here, METH_O},
                                    {}};
  return add_type(module, sentinel_type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
