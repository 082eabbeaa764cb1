// Sees a torch model being called, its losses and its gradients' norm, without anything that torch.compile, pickle or a
// traceback could see.
//
// Every module's call asks a built-in function whether the JIT is tracing, and so does every compiled function. The
// hook is inside that built-in. For the outermost call it leaves a sentinel on the calling frame, whose release tells
// that the call has returned. Calls within it cost one branch, except during a profile, when each gets a sentinel.
#include <algorithm>
#include <array>

#include "builtin_patch.hpp"
#include "containers.hpp"
#include "generation.hpp"
#include "metrics.hpp"
#include "profiling.hpp"
#include "progress.hpp"
#include "tensors.hpp"
#include "training.hpp"
#include "wrapper.hpp"

// CPython has it from 3.12.
extern "C" [[gnu::weak]] PyObject* PyFrame_GetVar(PyObject* frame, PyObject* name);

namespace stallwatch::native {
namespace {

// The watch functions set these three.
PyObject* is_grad_enabled = nullptr;
PyObject* module_call_code = nullptr;
PyObject* clipping_code = nullptr;

PyObject* sentinel_type = nullptr;
// These are weak references, because a new model may get a freed one's address.
std::array<PyObject*, 8> trained_models{};
std::size_t models_trained = 0;

struct Sentinel {
  PyObject base;
  PyObject* annotation;  // A profile's annotation of the call, or null.
};

struct OpenCall {
  const void* sentinel = nullptr;
  stallwatch_name name = kNoName;  // Only a call outside the training loop has one.
  Nanos began = 0;                 // Only a compiled call that may be the optimizer's has one.
  std::int64_t version = 0;
};
constinit thread_local OpenCall open_call;

struct Names {
  PyObject* f_locals = PyUnicode_InternFromString("f_locals");
  PyObject* f_trace = PyUnicode_InternFromString("f_trace");
  PyObject* co_name = PyUnicode_InternFromString("co_name");
  PyObject* self = PyUnicode_InternFromString("self");
  PyObject* fn = PyUnicode_InternFromString("fn");
  PyObject* training = PyUnicode_InternFromString("training");
  PyObject* modules = PyUnicode_InternFromString("_modules");
  PyObject* name = PyUnicode_InternFromString("__name__");
  PyObject* args = PyUnicode_InternFromString("args");
  PyObject* kwargs = PyUnicode_InternFromString("kwargs");
  PyObject* total_norm = PyUnicode_InternFromString("total_norm");
};

const Names& names() {
  static const Names interned;
  return interned;
}

Reference attribute(PyObject* object, PyObject* name) {
  return Reference(object != nullptr ? PyObject_GetAttr(object, name) : nullptr);
}

bool has_gradients() { return Reference(call_object(is_grad_enabled, {})).get() == Py_True; }

// It is null for a frame that has no such variable.
Reference variable(PyObject* frame, PyObject* name) {
  Reference value;
  if (PyFrame_GetVar != nullptr) {
    value.reset(PyFrame_GetVar(frame, name));
  } else if (const Reference variables = attribute(frame, names().f_locals)) {
    value.reset(PyObject_GetItem(variables.get(), name));
  }
  if (!value) PyErr_Clear();
  return value;
}

Reference code_of(PyFrameObject* frame) {
  return Reference(frame != nullptr ? reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)) : nullptr);
}

void end_call() {
  const OpenCall call = std::exchange(open_call, {});
  if (call.name != kNoName) stallwatch_call_end(call.name);
  if (decoding.is_timed) decoding.model_returned = hook_time();
  if (!is_loop_thread()) return;
  auto& phases = tracker.phases();
  phases.return_from_model();
  if (call.began != 0 && phases.is_in_forward() && ProbeHost::parameter_version() != call.version)
    phases.count_call_as_optimizer(hook_time() - call.began);
}

void release_sentinel(PyObject* self) {
  if (PyObject* annotation = reinterpret_cast<Sentinel*>(self)->annotation) {
    const KeepException keep;
    end_annotation(annotation);
  }
  if (open_call.sentinel == self) {
    const KeepException keep;
    end_call();
  }
  free_object(self);
}

// A tracer that the job starts later may call it.
PyObject* trace_nothing(PyObject* self, PyObject*, PyObject*) { return Py_NewRef(self); }

// Returns the frame's sentinel, which the frame owns, or null if a debugger is using its place.
Sentinel* sentinel_on(PyObject* frame) {
  Reference tracer = attribute(frame, names().f_trace);
  if (tracer.get() == Py_None) {
    tracer.reset(allocate<PyObject>(sentinel_type));
    if (tracer && PyObject_SetAttr(frame, names().f_trace, tracer.get()) != 0) return nullptr;
  }
  const bool is_ours = tracer && reinterpret_cast<PyObject*>(Py_TYPE(tracer.get())) == sentinel_type;
  auto* sentinel = reinterpret_cast<Sentinel*>(tracer.get());
  return is_ours ? sentinel : nullptr;
}

bool leave_sentinel(PyObject* frame) { return (open_call.sentinel = sentinel_on(frame)) != nullptr; }

void begin_call_outside_training(PyObject* frame, bool is_compiled) {
  const Reference callee = variable(frame, is_compiled ? names().fn : names().self);
  if (!callee) return;
  if (!tracker.has_begun()) look_for_profile_request();
  if (hook_state.reports_step_edges && !tracker.has_begun()) pass_step_edge(callee.get());
  if (hook_state.calls_outside_training.is_due()) ask(Callback::look_at_model, {callee.get(), Py_False});
  constexpr int kMostMeasuredCalls = 256;
  if (!is_compiled && !decoding.is_timed && hook_state.measured_calls < kMostMeasuredCalls) {
    ++hook_state.measured_calls;
    const Reference args = variable(frame, names().args);
    const auto size = args ? measure_batch(args.get(), 0, variable(frame, names().kwargs).get()) : steps::BatchSize{};
    if (size.padding) note_padding(size);
  }
  const Reference name =
      attribute(is_compiled ? callee.get() : reinterpret_cast<PyObject*>(Py_TYPE(callee.get())), names().name);
  if (!name || !PyUnicode_Check(name.get())) return;
  stallwatch_call_begin(open_call.name = intern(name.get()));
}

// The model inside DDP's or torch.compile's wrapper is remembered too, since scripts evaluate that one.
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

void begin_call_in_training(PyObject* frame, bool is_compiled) {
  steps::ModelCall call{.with_gradients = has_gradients()};
  if (is_compiled && call.with_gradients && tracker.watches_parameters())
    open_call = {open_call.sentinel, kNoName, hook_time(), ProbeHost::parameter_version()};
  if (call.with_gradients && tracker.phases().is_in_forward()) return;

  const Reference callee = variable(frame, is_compiled ? names().fn : names().self);
  if (!callee) return;
  if (!is_compiled) call.in_training_mode = attribute(callee.get(), names().training).get() != Py_False;
  PyErr_Clear();
  const bool is_known = std::ranges::any_of(
      trained_models, [&](PyObject* model) { return model != nullptr && PyWeakref_GetObject(model) == callee.get(); });
  if (call.with_gradients && !is_known) remember_as_trained(callee.get());
  call.is_of_the_trained_model = is_known || models_trained == 0;
  tracker.phases().call_model(call);
  if (!call.with_gradients) return;
  if (!is_compiled && !std::exchange(hook_state.knows_model, true))
    ask(Callback::look_at_model, {callee.get(), Py_True});
  if (const Reference args = tracker.wants_model_input() ? variable(frame, names().args) : nullptr)
    tracker.set_model_input(measure_batch(args.get(), 0, variable(frame, names().kwargs).get()));
}

bool is_a_compiled_functions(PyObject* code) {
  const Reference name = attribute(code, names().co_name);
  return name && (PyUnicode_CompareWithASCIIString(name.get(), "compile_wrapper") == 0 ||
                  PyUnicode_CompareWithASCIIString(name.get(), "_fn") == 0);
}

[[gnu::noinline]] void look_at_call() {
  const HookCost cost;
  PyFrameObject* current = PyEval_GetFrame();
  const Reference code = code_of(current);
  const bool is_compiled = code.get() != module_call_code;
  auto* frame = reinterpret_cast<PyObject*>(current);
  if ((!is_compiled || is_a_compiled_functions(code.get())) && leave_sentinel(frame))
    (is_loop_thread() ? begin_call_in_training : begin_call_outside_training)(frame, is_compiled);
  PyErr_Clear();
}

void begin_call() {
  if (!is_loop_thread()) {
    if (!this_thread.loads_batches && !tracker.is_on_autograd_thread()) look_at_call();
    return;
  }
  auto& phases = tracker.phases();
  if (phases.ignores_models()) return;
  // A call with gradients on a training batch needs no closer look. An evaluation in between has no gradients.
  if (phases.has_unused_batch()) {
    if (phases.is_in_forward()) return;
    if (has_gradients()) return phases.begin_forward();
  } else if (phases.is_in_forward() && !tracker.watches_parameters() && has_gradients()) {
    return;
  }
  look_at_call();
}

[[gnu::noinline]] void note_call(bool is_outermost) {
  if (is_outermost) return note_advance(Advance::model_call);
  const Reference code = code_of(PyEval_GetFrame());
  const bool is_a_call = code.get() == module_call_code || is_a_compiled_functions(code.get());
  PyErr_Clear();
  if (is_a_call) note_advance(Advance::layer_call);
}

[[gnu::cold]] void annotate_call() {
  PyFrameObject* current = PyEval_GetFrame();
  auto* frame = reinterpret_cast<PyObject*>(current);
  Sentinel* sentinel = code_of(current).get() == module_call_code ? sentinel_on(frame) : nullptr;
  if (const Reference module = sentinel != nullptr ? variable(frame, names().self) : nullptr)
    sentinel->annotation = begin_annotation(module.get());
  PyErr_Clear();
}

[[gnu::hot]] PyObject* on_tracing_query(const BuiltinCall& call) {
  const bool is_in_a_call = open_call.sentinel != nullptr;
  if (!is_in_a_call && stallwatch_recording() != 0 && !tracker.is_compiling()) begin_call();
  if (hook_state.is_profiling) [[unlikely]]
    annotate_call();
  if (watches_progress) [[unlikely]]
    note_call(!is_in_a_call && open_call.sentinel != nullptr);
  return raise_if_interrupted(call.proceed());
}

struct LossFunction {
  Py_ssize_t reduction_at = 0;
  int has_classes = 0;
};

[[gnu::noinline]] void add_loss_call(const LossFunction& function, PyObject* args, PyObject* result) {
  constexpr std::uint32_t kReduceBySum = 2;
  PyObject* reduction = item_at(args, function.reduction_at);
  const std::optional<steps::Array> input = view_of(item_at(args, 0));
  const std::optional<steps::Array> output = view_of(result);
  if (reduction == nullptr || !input || !output) return tracker.add_unreadable_loss_call();
  tracker.add_loss_call({
      .function = reinterpret_cast<steps::Identity>(&function),
      .width = input->columns,
      .targets = input->elements / (function.has_classes != 0 ? std::max<std::int64_t>(input->columns, 1) : 1),
      .result = output->dimensions == 0 ? read_number(result) : std::nullopt,
      .is_sum = count_in(reduction) == kReduceBySum,
  });
}

[[gnu::hot]] PyObject* on_loss_function(const BuiltinCall& call) {
  PyObject* result = call.proceed();
  if (result == nullptr || !is_loop_thread() || !tracker.phases().may_be_evaluating() || tracker.is_compiling())
    return result;
  add_loss_call(*static_cast<const LossFunction*>(call.context), static_cast<PyObject*>(call.words[0]), result);
  return raise_if_interrupted(result);
}

// Gradient clipping calls torch.clamp once it has the norm.
PyObject* on_clamp(const BuiltinCall& call) {
  if (open_call.sentinel != nullptr || !is_loop_thread() || stallwatch_recording() == 0 || tracker.is_compiling())
    return call.proceed();
  if (PyFrameObject* frame = PyEval_GetFrame(); code_of(frame).get() == clipping_code) {
    const Reference norm = variable(reinterpret_cast<PyObject*>(frame), names().total_norm);
    if (const auto reading = norm ? read_number(norm.get()) : std::nullopt) tracker.add_gradient_norm(*reading);
  }
  return raise_if_interrupted(call.proceed());
}

PyObject* hook_or_raise(PyObject* function, BuiltinHook hook, void* context = nullptr) {
  if (patch_function(function, hook, context)) return none();
  return PyErr_Format(PyExc_TypeError, "%R is not the built-in function that was expected", function);
}

PyObject* watch_models(PyObject*, PyObject* args) {
  PyObject* query = nullptr;
  if (PyArg_ParseTuple(args, "OOO", &query, &module_call_code, &is_grad_enabled) == 0) return nullptr;
  Py_INCREF(args);
  return hook_or_raise(query, on_tracing_query);
}

PyObject* watch_loss(PyObject*, PyObject* args) {
  PyObject* function = nullptr;
  LossFunction loss;
  if (PyArg_ParseTuple(args, "Onp", &function, &loss.reduction_at, &loss.has_classes) == 0) return nullptr;
  const bool takes_a_tuple = PyCFunction_Check(function) && (PyCFunction_GetFlags(function) & METH_VARARGS) != 0;
  return hook_or_raise(takes_a_tuple ? function : Py_None, on_loss_function, new LossFunction(loss));
}

PyObject* watch_clipping(PyObject*, PyObject* args) {
  PyObject* clamp = nullptr;
  if (PyArg_ParseTuple(args, "OO", &clamp, &clipping_code) == 0) return nullptr;
  Py_INCREF(clipping_code);
  return hook_or_raise(clamp, on_clamp);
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
  static PyType_Spec spec{"stallwatch._native.Sentinel", sizeof(Sentinel), 0, Py_TPFLAGS_DEFAULT, slots};
  static PyMethodDef functions[] = {{"watch_models", watch_models, METH_VARARGS},
                                    {"watch_loss", watch_loss, METH_VARARGS},
                                    {"watch_clipping", watch_clipping, METH_VARARGS},
                                    {"load_batches_here", load_batches_here, METH_O},
                                    {}};
  return add_type(module, sentinel_type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
