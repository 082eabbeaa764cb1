// Tells the step tracker about torch's backward passes, loss scalers and optimizers.
#include "containers.hpp"
#include "function_patch.hpp"
#include "metrics.hpp"
#include "progress.hpp"
#include "training.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

struct Names {
  PyObject* accumulate_grad = PyUnicode_InternFromString("accumulate_grad");
  PyObject* enabled = PyUnicode_InternFromString("_enabled");
  PyObject* found_inf = PyUnicode_InternFromString("found_inf");
};

const Names& names() {
  static const Names interned;
  return interned;
}

// DDP waits for its gradients in a callback that it queues for the end of the pass. A hook in the graph queues ours
// before that one, and ours begins the exchange.
struct Exchange {
  PyObject* queue_callback = nullptr;  // It is null until the job has wrapped a model in DDP.
  PyObject* begin = nullptr;
  bool is_queued = false;
  // A hook that stays on a parameter is cheap. If the last pass did not reach it, the next gets one on its loss.
  bool parameter_hook_ran = true;
} exchange;

int inner_passes = 0;
constinit thread_local bool is_scaling = false;

// Gives a method's first argument after `self`, whether or not it is passed by name. It is null if there is none.
PyObject* first_argument(const Arguments& arguments) {
  const Py_ssize_t named = arguments.keywords != nullptr ? Py_SIZE(arguments.keywords) : 0;
  return arguments.count() > 0 && arguments.count() + named > 1 ? arguments.values[1] : nullptr;
}

bool accumulates(const Arguments& arguments) {
  for (Py_ssize_t i = arguments.keywords != nullptr ? Py_SIZE(arguments.keywords) : 0; i-- > 0;) {
    if (PyTuple_GetItem(arguments.keywords, i) == names().accumulate_grad)
      return arguments.values[arguments.count() + i] == Py_True;
  }
  return false;
}

bool is_enabled(PyObject* scaler) { return plain_attribute(scaler, names().enabled).get() != Py_False; }

// Nothing runs while a CUDA graph is captured, so hooks/training/cuda_graphs.py keeps the event for each replay.
bool is_deferred_to_graph(Phase event, PyObject* subject) {
  if (!hook_state.is_capturing_graph) return false;
  const Reference kind(PyLong_FromSize_t(index_of(event)));
  if (kind) ask(Callback::record_in_graph, {kind.get(), subject});
  return true;
}

// A Ctrl-C that came during a callback is raised in place of the call.
PyObject* proceed(const FunctionCall& call) {
  if (kept_interruption != nullptr && !Reference(raise_interruption(none()))) return nullptr;
  return call.proceed();
}

// A gradient that is the job's result, and no way to train, does not make its thread the trainer.
bool follows_backward(PyObject* outputs, bool trains) {
  if (!is_loop_thread() && trains) ask(Callback::become_trainer);
  if (!is_loop_thread()) return false;
  if (hook_state.is_capturing_graph) return trains && !is_deferred_to_graph(Phase::backward, outputs);
  if (hook_state.backward_passes.is_due())
    ask(Callback::look_at_backward, {outputs, hook_state.backward_passes.is_first() ? Py_True : Py_False});
  return true;
}

[[gnu::cold]] void report_failure() {
  PyObject* error = take_exception();
  if (error == nullptr) return;
  ask(Callback::backward_raised, {error});
  raise_again(error);
}

[[gnu::hot]] PyObject* on_backward(const FunctionCall& call) {
  PyObject* outputs = call.arguments.at(0);
  if (stallwatch_recording() == 0 || outputs == nullptr) return call.proceed();
  if (tracker.ignores_backward()) {
    ++inner_passes;
    PyObject* result = call.proceed();
    --inner_passes;
    return result;
  }
  const bool trains = accumulates(call.arguments);
  if (!follows_backward(outputs, trains)) return proceed(call);
  Reference hook_to_remove;
  {
    const HookCost cost;
    PyObject* loss = is_list(outputs) && Py_SIZE(outputs) > 0 ? PyList_GetItem(outputs, 0) : item_at(outputs, 0);
    if (exchange.queue_callback != nullptr && trains && loss != nullptr) {
      exchange.is_queued = false;
      if (!std::exchange(exchange.parameter_hook_ran, false)) hook_to_remove = ask(Callback::mark_exchange, {loss});
    }
    abandon_model_call();
    tracker.begin_backward({.loss = identity_of(loss), .accumulates = trains}, [&](bool wants_divisor) {
      if (trains) return read_loss(outputs, wants_divisor);
      return steps::Loss{.reading = Py_SIZE(outputs) == 1 ? read_number(loss) : std::nullopt};
    });
  }
  PyObject* result = proceed(call);
  tracker.end_backward(result != nullptr);
  if (hook_to_remove && hook_to_remove.get() != Py_None) ask_later_raising(hook_to_remove.get(), {});
  if (result != nullptr) {
    note_advance(Advance::backward);
  } else {
    report_failure();
  }
  return raise_if_interrupted(result);
}

// A scaler's method may call another's, as a subclass or DeepSpeed does. Only the outermost sees the true loss.
[[gnu::hot]] PyObject* on_scale(const FunctionCall& call) {
  PyObject* outputs = first_argument(call.arguments);
  if (stallwatch_recording() == 0 || is_scaling || outputs == nullptr || tracker.is_compiling() ||
      !is_enabled(call.arguments.at(0))) {
    return call.proceed();
  }
  if (!is_deferred_to_graph(Phase::forward, outputs))
    tracker.scale_loss([&](bool wants_divisor) { return read_loss(outputs, wants_divisor); });
  is_scaling = true;
  PyObject* scaled = proceed(call);
  is_scaling = false;
  if (scaled != nullptr) tracker.loss().scaled_to(identity_of(scaled));
  return scaled;
}

[[gnu::hot]] PyObject* on_scaler_step(const FunctionCall& call) {
  PyObject* optimizer = first_argument(call.arguments);
  if (stallwatch_recording() == 0 || optimizer == nullptr || hook_state.is_capturing_graph ||
      !is_enabled(call.arguments.at(0))) {
    return call.proceed();
  }
  tracker.loss().expect_scaling();
  tracker.begin_update_group();
  PyObject* result = call.proceed();
  std::optional<steps::Update> update;
  if (result != nullptr) {
    update = read_update(optimizer);
    update->skipped = !tracker.group_has_updated();
  }
  tracker.end_update_group(update);
  return raise_if_interrupted(result);
}

// torch calls these two with (optimizer, args, keywords).
[[gnu::hot]] PyObject* before_update(PyObject*, PyObject* const* args, Py_ssize_t count) {
  if (stallwatch_recording() == 0 || count == 0 || hook_state.is_capturing_graph) return none();
  if (!tracker.has_begun()) ask(Callback::become_trainer);
  tracker.begin_update(identity_of(args[0]));
  return raise_if_interrupted(none());
}

// GradScaler always calls a fused optimizer, and tells it by this attribute whether to leave the parameters alone.
std::optional<steps::Reading> read_overflow(PyObject* optimizer) {
  const Reference attributes(PyObject_GenericGetDict(optimizer, nullptr));
  if (!attributes) PyErr_Clear();
  const Reference flag(attributes ? Py_XNewRef(PyDict_GetItem(attributes.get(), names().found_inf)) : nullptr);
  return flag ? read_number(flag.get()) : std::nullopt;
}

[[gnu::hot]] PyObject* after_update(PyObject*, PyObject* const* args, Py_ssize_t count) {
  if (stallwatch_recording() == 0 || count == 0) return none();
  const HookCost cost;
  if (!is_deferred_to_graph(Phase::optimizer, args[0])) {
    tracker.end_update(tracker.is_in_update_group()
                           ? steps::Update{.optimizer = identity_of(args[0]), .overflow = read_overflow(args[0])}
                           : read_update(args[0]));
  }
  return raise_if_interrupted(none());
}

// The function's own body is empty, and is there only for the compiler to trace.
template <PyObject* (*Hook)(PyObject*, PyObject* const*, Py_ssize_t)>
PyObject* in_place_of_body(const FunctionCall& call) {
  return Hook(nullptr, call.arguments.values, call.arguments.count());
}

PyObject* begin_update_group(PyObject*, PyObject*) {
  tracker.begin_update_group();
  return none();
}

// Takes (optimizer, skipped). The optimizer is None if the group raised.
PyObject* end_update_group(PyObject*, PyObject* const* args, Py_ssize_t) {
  std::optional<steps::Update> update;
  if (args[0] != Py_None) {
    update = read_update(args[0]);
    update->skipped = args[1] == Py_True;
  }
  tracker.end_update_group(update);
  return raise_if_interrupted(none());
}

// Takes the losses and the divisor of a backward pass that has run without its hook, inside a CUDA graph.
PyObject* count_backward(PyObject*, PyObject* const* args, Py_ssize_t) {
  if (tracker.ignores_backward() || !follows_backward(args[0], true)) return raise_if_interrupted(none());
  tracker.begin_backward({.loss = identity_of(args[0])}, [&](bool) {
    steps::Loss loss = read_loss(args[0], false);
    if (PyFloat_Check(args[1])) loss.divisor = PyFloat_AsDouble(args[1]);
    return loss;
  });
  tracker.end_backward(true);
  note_advance(Advance::backward);
  return raise_if_interrupted(none());
}

PyObject* set_capturing_graph(PyObject*, PyObject* is_capturing) {
  hook_state.is_capturing_graph = is_capturing == Py_True;
  return none();
}

PyObject* begin_exchange(PyObject*, PyObject*) {
  tracker.enter(Phase::other_exchange);
  return none();
}

// A callback that is queued in an inner pass would run when that one ends, so such a pass does not count.
template <bool IsOnParameter>
PyObject* queue_exchange(PyObject*, PyObject*) {
  if (stallwatch_recording() == 0 || inner_passes > 0 || !tracker.phases().is_in(Phase::backward)) return none();
  if (IsOnParameter) exchange.parameter_hook_ran = true;
  if (std::exchange(exchange.is_queued, true)) return none();
  if (!Reference(call_object(exchange.queue_callback, positional({exchange.begin})))) PyErr_Clear();
  return none();
}

PyObject* watch_exchange(PyObject*, PyObject* queue_callback) {
  static PyMethodDef begin{"begin_exchange", begin_exchange, METH_NOARGS};
  if (exchange.begin == nullptr) exchange.begin = PyCFunction_NewEx(&begin, nullptr, nullptr);
  if (exchange.begin == nullptr) return nullptr;
  Py_XDECREF(std::exchange(exchange.queue_callback, Py_NewRef(queue_callback)));
  return none();
}

template <FunctionHook Hook>
PyObject* watch(PyObject*, PyObject* function) {
  return patch_python_function(function, Hook) ? none() : nullptr;
}

}  // namespace

bool add_step_hooks(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_backward", watch<on_backward>, METH_O},
                                    {"watch_loss_scaling", watch<on_scale>, METH_O},
                                    {"watch_scaler_step", watch<on_scaler_step>, METH_O},
                                    {"before_update", method(before_update), METH_FASTCALL},
                                    {"after_update", method(after_update), METH_FASTCALL},
                                    {"run_before_update_in", watch<in_place_of_body<before_update>>, METH_O},
                                    {"run_after_update_in", watch<in_place_of_body<after_update>>, METH_O},
                                    {"begin_update_group", begin_update_group, METH_NOARGS},
                                    {"end_update_group", method(end_update_group), METH_FASTCALL},
                                    {"count_backward", method(count_backward), METH_FASTCALL},
                                    {"set_capturing_graph", set_capturing_graph, METH_O},
                                    {"watch_exchange", watch_exchange, METH_O},
                                    {"queue_exchange_from_parameter", queue_exchange<true>, METH_O},
                                    {"queue_exchange_from_loss", queue_exchange<false>, METH_O},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
