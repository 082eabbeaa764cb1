// Sees a torch model being called, its losses and its gradients' norm, without anything that torch.compile, pickle or a
// traceback could see.
//
// Every module's call asks a built-in function whether the JIT is tracing, and so does every compiled function. The
// hook is inside that built-in. For the outermost call it leaves a sentinel on the calling frame, whose release tells
// that the call has returned. Calls within it cost one branch.
#include <algorithm>
#include <array>

#include "builtin_patch.hpp"
#include "phases.hpp"
#include "progress.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

// As the watch functions were given them.
PyObject* is_grad_enabled = nullptr;
PyObject* has_function_mode = nullptr;
PyObject* module_call_code = nullptr;
PyObject* on_first_call = nullptr;  // (the frame's variables), for the first call of a forward pass
PyObject* on_loss = nullptr;        // (name, arguments, result), for a loss function outside training
PyObject* clipping_code = nullptr;
PyObject* on_clipping = nullptr;  // (the frame's variables)

PyObject* sentinel_type = nullptr;
PyObject* watched_parameter = nullptr;  // a weak reference
bool wants_first_call = true;
bool is_compiling = false;
std::array<PyObject*, 8> trained_models{};  // weak references: a new model may get a freed one's address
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
  PyObject* modules = PyUnicode_InternFromString("_modules");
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

bool has_gradients() { return Reference(PyObject_CallNoArgs(is_grad_enabled)).get() == Py_True; }

// It counts changes made in place. A torch function mode would see it being read.
long long parameter_version() {
  if (Reference(PyObject_CallNoArgs(has_function_mode)).get() != Py_False) return 0;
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

// With the model inside it, if it is DDP's or torch.compile's wrapper: scripts evaluate that one.
void remember_as_trained(PyObject* model, int wrappers_left = 2) {
  if (model == nullptr) return;
  Py_XDECREF(std::exchange(trained_models[models_trained++ % trained_models.size()], PyWeakref_NewRef(model, nullptr)));
  PyErr_Clear();
  const Reference children = attribute(model, names().modules);
  PyErr_Clear();
  if (wrappers_left == 0 || !children || !PyDict_Check(children.get())) return;
  for (const char* name : {"module", "_orig_mod"}) {
    if (PyObject* inner = PyDict_GetItemString(children.get(), name)) remember_as_trained(inner, wrappers_left - 1);
  }
}

// False with an exception that belongs to the job.
bool begin_call_in_training(Machine& machine, PyObject* frame, bool is_compiled) {
  ModelCall call{.with_gradients = has_gradients()};
  if (is_compiled && call.with_gradients)
    open_call = {open_call.sentinel, kNoName, monotonic_now(), parameter_version()};
  if (call.with_gradients && machine.is_in_forward()) return true;

  const Reference variables = attribute(frame, names().f_locals);
  const Reference callee = variable(variables, is_compiled ? names().fn : names().self);
  if (!is_compiled) call.in_training_mode = attribute(callee.get(), names().training).get() != Py_False;
  PyErr_Clear();
  const bool is_known = std::ranges::any_of(
      trained_models, [&](PyObject* model) { return model != nullptr && PyWeakref_GetObject(model) == callee.get(); });
  if (call.with_gradients && !is_known) remember_as_trained(callee.get());
  call.is_of_the_trained_model = is_known || models_trained == 0;
  machine.call_model(call);
  if (!wants_first_call || !call.with_gradients || !variables) return true;
  return Reference(PyObject_CallFunctionObjArgs(on_first_call, variables.get(), nullptr)) != nullptr;
}

bool is_a_compiled_functions(PyObject* code) {
  const Reference name = attribute(code, names().co_name);
  return name && (PyUnicode_CompareWithASCIIString(name.get(), "compile_wrapper") == 0 ||
                  PyUnicode_CompareWithASCIIString(name.get(), "_fn") == 0);
}

[[gnu::noinline]] bool begin_call() {
  Machine* machine = own_machine();
  if (machine != nullptr ? machine->ignores_models() : this_thread.loads_batches || is_lent_by_backward()) return true;
  // The plain step. An evaluation that comes between a fetch and its forward pass has no gradients.
  if (machine != nullptr && machine->has_unused_batch() && !wants_first_call) {
    if (machine->is_in_forward()) return true;
    if (has_gradients()) {
      machine->begin_forward();
      return true;
    }
  }
  const HookCost cost;
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  const Reference code = attribute(frame, names().f_code);
  const bool is_compiled = code.get() != module_call_code;
  if ((!is_compiled || is_a_compiled_functions(code.get())) && leave_sentinel(frame)) {
    if (machine != nullptr) return begin_call_in_training(*machine, frame, is_compiled);
    begin_call_outside_training(frame, is_compiled);
  }
  PyErr_Clear();
  return true;
}

[[gnu::noinline]] void note_call(bool is_outermost) {
  if (is_outermost) return note_advance(Advance::model_call);
  const Reference code = attribute(reinterpret_cast<PyObject*>(PyEval_GetFrame()), names().f_code);
  const bool is_a_call = code.get() == module_call_code || is_a_compiled_functions(code.get());
  PyErr_Clear();
  if (is_a_call) note_advance(Advance::layer_call);
}

[[gnu::hot]] PyObject* on_tracing_query(const BuiltinCall& call) {
  const bool is_in_a_call = open_call.sentinel != nullptr;
  if (!is_in_a_call && stallwatch_recording() != 0 && !is_compiling && !begin_call()) return nullptr;
  if (watches_progress) [[unlikely]]
    note_call(!is_in_a_call && open_call.sentinel != nullptr);
  return call.proceed();
}

[[gnu::hot]] PyObject* on_loss_function(const BuiltinCall& call) {
  Reference result(call.proceed());
  const Machine* machine = own_machine();
  if (!result || machine == nullptr || !machine->may_be_evaluating() || is_compiling) return result.release();
  const Reference told(PyObject_CallFunction(on_loss, "sOO", call.original.ml_name, call.words[0], result.get()));
  return told ? result.release() : nullptr;
}

// Gradient clipping calls torch.clamp once it has the norm.
PyObject* on_clamp(const BuiltinCall& call) {
  if (open_call.sentinel != nullptr || own_machine() == nullptr || stallwatch_recording() == 0 || is_compiling)
    return call.proceed();
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  const bool is_clipping = attribute(frame, names().f_code).get() == clipping_code;
  const Reference variables = is_clipping ? attribute(frame, names().f_locals) : nullptr;
  PyErr_Clear();
  if (variables && !Reference(PyObject_CallFunctionObjArgs(on_clipping, variables.get(), nullptr))) return nullptr;
  return call.proceed();
}

PyObject* hook_or_raise(PyObject* function, BuiltinHook hook) {
  if (patch_function(function, hook)) return none();
  return PyErr_Format(PyExc_TypeError, "%R is not the built-in function that was expected", function);
}

PyObject* watch_models(PyObject*, PyObject* args) {
  PyObject* query = nullptr;
  if (PyArg_ParseTuple(args, "OOOOO", &query, &module_call_code, &is_grad_enabled, &has_function_mode,
                       &on_first_call) == 0)
    return nullptr;
  for (PyObject* kept : {module_call_code, is_grad_enabled, has_function_mode, on_first_call}) Py_INCREF(kept);
  return hook_or_raise(query, on_tracing_query);
}

PyObject* watch_loss(PyObject*, PyObject* args) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(args, "OO", &function, &on_loss) == 0) return nullptr;
  Py_INCREF(on_loss);
  const bool takes_a_tuple = PyCFunction_Check(function) && (PyCFunction_GetFlags(function) & METH_VARARGS) != 0;
  return hook_or_raise(takes_a_tuple ? function : Py_None, on_loss_function);
}

PyObject* watch_clipping(PyObject*, PyObject* args) {
  PyObject* clamp = nullptr;
  if (PyArg_ParseTuple(args, "OOO", &clamp, &clipping_code, &on_clipping) == 0) return nullptr;
  for (PyObject* kept : {clipping_code, on_clipping}) Py_INCREF(kept);
  return hook_or_raise(clamp, on_clamp);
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
                                    {"watch_clipping", watch_clipping, METH_VARARGS},
                                    {"watch_parameter", watch_parameter, METH_O},
                                    {"want_first_calls", set_flag<wants_first_call>, METH_O},
                                    {"set_compiling", set_flag<is_compiling>, METH_O},
                                    {"load_batches_here", load_batches_here, METH_O},
                                    {}};
  return add_type(module, sentinel_type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
