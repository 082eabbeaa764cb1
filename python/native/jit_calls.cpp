// Sees each call of a function that the job has given to jax.jit, by the pointer through which CPython calls it.
//
// A function that differentiates is a whole training step. Any other is a model's call, or in a training job an
// evaluation, unless it runs in every step. hooks/jax looks at a call only when it has compiled.
#include <array>
#include <map>

#include "address_map.hpp"
#include "progress.hpp"
#include "training.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

// Functions of one name share this, since a job may jit its step anew in each iteration.
struct JitFunction {
  stallwatch_name name = kNoName;
  bool trains = false;
  std::int64_t called_at_step = -2;
  std::int64_t samples = 0;
  // Each path is a tuple of indices and names, or null. The first leads into the arguments, and is set only if the
  // batch's size varies. The others lead into the result.
  Reference batch_path;
  Reference loss_path;
  Reference array_path;
  // A call with these arguments does not differentiate. It is a tuple, with None for any value.
  Reference evaluation_flags;
};

struct Loss {
  Reference array;  // It is a weak reference, as is `latest_array`.
  std::int64_t step = 0;
};

struct JitState {
  std::map<std::pair<stallwatch_name, bool>, JitFunction> by_name;  // True is for the calls that do not differentiate.
  AddressMap<JitFunction*> by_address;
  std::array<Loss, 128> losses;
  Reference latest_array;
  Nanos returned_at = 0;
  bool is_evaluating = false;
  bool updates_outside = false;  // The loop's own time then holds the update, so it cannot be taken for input.
  bool is_in_wrapper = false;    // A library is preparing a jitted call, which is no input either.
};

JitState& jit = *new JitState;
VectorCall call_jitted = nullptr;
int (*get_buffer)(PyObject*, void*, int) = nullptr;

struct JitThread {
  bool is_in_call = false;
  bool has_compiled = false;
};
constinit thread_local JitThread jit_thread;

// Returns null where the path no longer fits. It calls none of the job's methods.
Reference follow(PyObject* value, PyObject* path, Py_ssize_t from = 0) {
  Reference own(path != nullptr ? Py_XNewRef(value) : nullptr);
  for (Py_ssize_t at = from; own && at < PyTuple_Size(path); ++at) {
    PyObject* key = PyTuple_GetItem(path, at);
    PyObject* holder = own.get();
    own.reset(PyTuple_Check(holder)  ? Py_XNewRef(PyTuple_GetItem(holder, count_in(key)))
              : PyList_Check(holder) ? Py_XNewRef(PyList_GetItem(holder, count_in(key)))
              : PyDict_Check(holder) ? Py_XNewRef(PyDict_GetItem(holder, key))
                                     : PyObject_GenericGetAttr(holder, key));
  }
  if (!own) PyErr_Clear();
  return own;
}

JitFunction& function_named(stallwatch_name name, bool only_evaluates) {
  JitFunction& function = jit.by_name[{name, only_evaluates}];
  function.name = name;
  return function;
}

Py_ssize_t count_with_keywords(Arguments arguments) {
  return arguments.count() + (arguments.keywords != nullptr ? PyTuple_Size(arguments.keywords) : 0);
}

JitFunction& function_called(PyObject* callable, Arguments arguments) {
  JitFunction& function = **jit.by_address.find(callable);
  PyObject* flags = function.evaluation_flags.get();
  if (flags == nullptr || PyTuple_Size(flags) != count_with_keywords(arguments)) return function;
  for (Py_ssize_t at = 0; at < PyTuple_Size(flags); ++at) {
    PyObject* flag = PyTuple_GetItem(flags, at);
    PyObject* value = arguments.values[at];
    if (flag != Py_None && (Py_TYPE(flag) != Py_TYPE(value) || PyObject_RichCompareBool(flag, value, Py_EQ) != 1))
      return function;
  }
  return function_named(function.name, true);
}

Reference refer_weakly(const Reference& value) {
  Reference weak(value ? PyWeakref_NewRef(value.get(), nullptr) : nullptr);
  if (!weak) PyErr_Clear();
  return weak;
}

bool is_device_busy() {
  PyObject* array = jit.latest_array ? PyWeakref_GetObject(jit.latest_array.get()) : Py_None;
  const Reference is_ready(array != Py_None ? PyObject_CallMethod(array, "is_ready", nullptr) : nullptr);
  PyErr_Clear();
  return is_ready.get() == Py_False;
}

// The loop's own time costs nothing while the device still has work. Otherwise it is taken to make the next batch.
void settle_own_time() {
  constexpr Nanos kWorthAsking = 50 * kMicrosecond;
  if (hook_time() - jit.returned_at < kWorthAsking) return;
  const bool is_hidden = is_device_busy();
  const Phase exposed = jit.updates_outside || jit.is_in_wrapper ? Phase::other : Phase::input;
  if (is_hidden || tracker.training_pass() == nullptr)
    tracker.phases().count_rest_as(is_hidden ? Phase::forward : exposed);
}

void begin_call_in_loop(JitFunction& function) {
  const std::int64_t step = tracker.position();
  // An evaluation begins once the steps that were queued before it are done.
  const bool is_in_step = function.trains || (step > 0 && std::exchange(function.called_at_step, step) == step - 1) ||
                          (!jit.is_evaluating && is_device_busy());
  if (!is_in_step) {
    if (!std::exchange(jit.is_evaluating, true)) tracker.enter(Phase::evaluation);
  } else if (std::exchange(jit.is_evaluating, false)) {
    tracker.leave(Phase::evaluation);
  }
  if (is_in_step) settle_own_time();
  tracker.enter(Phase::forward);
}

void end_step(JitFunction& function, Arguments arguments, PyObject* result) {
  std::int64_t samples = function.samples;
  if (PyObject* path = function.batch_path.get()) {
    const Reference batch = follow(arguments.at(count_in(PyTuple_GetItem(path, 0))), path, 1);
    samples = std::max<std::int64_t>(batch ? PyObject_Size(batch.get()) : 0, 0);
    PyErr_Clear();
  }
  tracker.end_fused_update(reinterpret_cast<steps::Identity>(&function), {.samples = samples});
  const std::int64_t step = tracker.position();
  if (function.loss_path)
    jit.losses[static_cast<std::size_t>(step) % jit.losses.size()] = {
        refer_weakly(follow(result, function.loss_path.get())), step};
  jit.latest_array = refer_weakly(follow(result, function.array_path.get()));
}

[[gnu::cold]] void look_at_compiled_call(PyObject* callable, Arguments arguments, PyObject* result, Nanos began) {
  const Reference time(PyLong_FromLongLong(hook_time() - began));
  const Py_ssize_t count = count_with_keywords(arguments);
  const Reference values(PyTuple_New(count));
  if (!values || !time) return PyErr_Clear();
  for (Py_ssize_t at = 0; at < count; ++at) PyTuple_SetItem(values.get(), at, Py_NewRef(arguments.values[at]));
  ask(Callback::look_at_jit_call,
      {callable, values.get(), arguments.keywords != nullptr ? arguments.keywords : Py_None, result, time.get()});
}

[[gnu::hot]] PyObject* on_jit_call(PyObject* callable, PyObject* const* values, std::size_t count, PyObject* keywords) {
  if (jit_thread.is_in_call || stallwatch_recording() == 0 || this_thread.loads_batches)
    return call_jitted(callable, values, count, keywords);
  const Arguments arguments{values, count, keywords};
  JitFunction* function = &function_called(callable, arguments);
  const bool is_in_loop = hook_state.has_jitted_steps && is_loop_thread();
  is_in_loop ? begin_call_in_loop(*function) : stallwatch_call_begin(function->name);
  jit_thread = {.is_in_call = true};
  const Nanos began = is_in_loop ? tracker.phases().time() : hook_time();
  PyObject* result = call_jitted(callable, values, count, keywords);
  const bool has_compiled = std::exchange(jit_thread, {}).has_compiled;
  if (!is_in_loop) stallwatch_call_end(function->name);
  if (result != nullptr && has_compiled) [[unlikely]] {
    look_at_compiled_call(callable, arguments, result, began);
    function = &function_called(callable, arguments);
  }
  if (is_in_loop) tracker.leave(Phase::forward);
  if (result != nullptr && function->trains && hook_state.has_jitted_steps && is_loop_thread()) {
    end_step(*function, arguments, result);
  } else {
    note_advance(Advance::model_call);
  }
  if (is_in_loop) jit.returned_at = tracker.phases().time();
  return raise_if_interrupted(result);
}

// It returns None if the wrapper's call is not the loop's own, and then `leave_jit_wrapper` is not called.
PyObject* enter_jit_wrapper(PyObject*, PyObject* const*, Py_ssize_t, PyObject*) {
  if (!hook_state.has_jitted_steps || !is_loop_thread() || jit_thread.is_in_call || jit.is_in_wrapper) return none();
  if (!jit.is_evaluating) settle_own_time();
  jit.is_in_wrapper = true;
  return Py_NewRef(Py_True);
}

PyObject* leave_jit_wrapper(PyObject*, PyObject* const*, Py_ssize_t) {
  if (!jit.is_evaluating) tracker.phases().count_rest_as(is_device_busy() ? Phase::forward : Phase::other);
  jit.is_in_wrapper = false;
  jit.returned_at = hook_time();
  return none();
}

PyObject* watch_jit(PyObject*, PyObject* args) {
  PyObject* callable = nullptr;
  PyObject* name = nullptr;
  int only_evaluates = 0;
  if (PyArg_ParseTuple(args, "OU|p", &callable, &name, &only_evaluates) == 0) return nullptr;
  const TypeLayout& layout = layout_of(Py_TYPE(callable));
  if ((layout.flags & kHasVectorCall) == 0 || layout.vector_call_offset <= 0)
    return PyErr_Format(PyExc_TypeError, "a jitted function has no vector call");
  VectorCall& call = vector_call_of(callable);
  if (call_jitted == nullptr) call_jitted = call;
  if (call != call_jitted && call != on_jit_call) return none();
  jit.by_address[callable] = &function_named(intern(name), only_evaluates != 0);
  call = on_jit_call;
  return none();
}

PyObject* describe_jit_step(PyObject*, PyObject* args) {
  PyObject* name = nullptr;
  long long samples = 0;
  std::array<PyObject*, 3> paths{};
  if (PyArg_ParseTuple(args, "ULOOO", &name, &samples, paths.data(), &paths[1], &paths[2]) == 0) return nullptr;
  const auto keep = [](PyObject* path) { return Reference(PyTuple_Check(path) ? Py_NewRef(path) : nullptr); };
  JitFunction& function = function_named(intern(name), false);
  function.trains = hook_state.has_jitted_steps = true;
  function.samples = samples;
  function.batch_path = keep(paths[0]);
  function.loss_path = keep(paths[1]);
  function.array_path = keep(paths[2]);
  return none();
}

PyObject* set_evaluation_flags(PyObject*, PyObject* args) {
  PyObject* name = nullptr;
  PyObject* flags = nullptr;
  if (PyArg_ParseTuple(args, "UO!", &name, &PyTuple_Type, &flags) == 0) return nullptr;
  function_named(intern(name), false).evaluation_flags.reset(Py_NewRef(flags));
  return none();
}

PyObject* forget_jit_step(PyObject*, PyObject* name) {
  function_named(intern(name), false).trains = false;
  return none();
}

PyObject* note_update_outside_jit(PyObject*, PyObject*) {
  jit.updates_outside = true;
  return none();
}

// It returns whether a watched call is open on this thread, which will then be looked at when it returns.
PyObject* mark_jit_call(PyObject*, PyObject*) {
  jit_thread.has_compiled = true;
  return PyBool_FromLong(jit_thread.is_in_call ? 1 : 0);
}

PyObject* count_as_compile(PyObject*, PyObject* args) {
  long long time = 0;
  int is_repeat = 0;
  if (PyArg_ParseTuple(args, "Lp", &time, &is_repeat) == 0) return nullptr;
  if (hook_state.has_jitted_steps && is_loop_thread())
    tracker.phases().count_latest_as(is_repeat != 0 ? Phase::recompile : Phase::compile, time);
  return none();
}

// The loop's time since its last step is neither input nor the step's.
PyObject* count_rest_as_other(PyObject*, PyObject*) {
  if (hook_state.has_jitted_steps && is_loop_thread()) tracker.phases().count_rest_as(Phase::other);
  return none();
}

PyObject* step_of_loss(PyObject*, PyObject* array) {
  const auto* loss = std::ranges::find_if(
      jit.losses, [&](const Loss& each) { return each.array && PyWeakref_GetObject(each.array.get()) == array; });
  return loss != jit.losses.end() ? PyLong_FromLongLong(loss->step) : none();
}

// NumPy reads an array on the CPU through this, and waits for it there.
int on_get_buffer(PyObject* array, void* view, int flags) {
  if (!hook_state.has_jitted_steps || !is_loop_thread()) return get_buffer(array, view, flags);
  const Reference read = ask(Callback::begin_read, {array});
  if (read.get() == Py_None) return get_buffer(array, view, flags);
  tracker.enter(Phase::forward);
  const int status = get_buffer(array, view, flags);
  tracker.leave(Phase::forward);
  ask(Callback::end_read, {read.get(), status == 0 ? array : Py_None, Py_None});
  return status;
}

PyObject* watch_array_buffers(PyObject*, PyObject* type) {
  constexpr std::size_t kBufferSlots = 12;
  auto* slots =
      static_cast<decltype(get_buffer)*>(layout_of(reinterpret_cast<PyTypeObject*>(type)).slots[kBufferSlots]);
  if (slots != nullptr && *slots != nullptr && get_buffer == nullptr) get_buffer = std::exchange(*slots, on_get_buffer);
  return none();
}

}  // namespace

bool add_jit_calls(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_jit", watch_jit, METH_VARARGS},
                                    {"enter_jit_wrapper", method(enter_jit_wrapper), METH_FASTCALL | METH_KEYWORDS},
                                    {"leave_jit_wrapper", method(leave_jit_wrapper), METH_FASTCALL},
                                    {"describe_jit_step", describe_jit_step, METH_VARARGS},
                                    {"set_evaluation_flags", set_evaluation_flags, METH_VARARGS},
                                    {"forget_jit_step", forget_jit_step, METH_O},
                                    {"note_update_outside_jit", note_update_outside_jit, METH_NOARGS},
                                    {"mark_jit_call", mark_jit_call, METH_NOARGS},
                                    {"count_as_compile", count_as_compile, METH_VARARGS},
                                    {"count_rest_as_other", count_rest_as_other, METH_NOARGS},
                                    {"step_of_loss", step_of_loss, METH_O},
                                    {"watch_array_buffers", watch_array_buffers, METH_O},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
