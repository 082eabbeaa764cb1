#include "phases.hpp"

#include <bit>

#include "gpu/hook_api.hpp"
#include "probe/hook_api.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

Machine machine;
const void* loop_thread = nullptr;
bool times_a_device = false;

// The lent thread has a ring of its own, so its phases are summed here and moved when the pass ends.
struct Lent {
  std::array<Nanos, kPhases> spent{};
  std::optional<Phase> phase;
  Nanos since = 0;

  void account() {
    const Nanos now = monotonic_now();
    if (phase) spent[index_of(*phase)] += now - since;
    since = now;
  }

  void switch_to(std::optional<Phase> next) {
    account();
    phase = next;
    stallwatch_hook_device_phase(next == Phase::other_exchange ? Phase::backward_exchange
                                                               : next.value_or(Phase::backward));
  }
} lent;

void settle_lent_time() {
  if (lent.since == 0) return;
  lent.account();
  ProbeSink::move(Phase::backward, Phase::optimizer, lent.spent[index_of(Phase::optimizer)]);
  ProbeSink::move(Phase::backward, Phase::backward_exchange, lent.spent[index_of(Phase::other_exchange)]);
  lent = {};
}

Phase phase_in(PyObject* number) {
  return static_cast<Phase>(std::min<std::size_t>(PyLong_AsSize_t(number), kPhases - 1));
}

PyObject* train_here(PyObject*, PyObject*) {
  if (own_machine() != nullptr || is_lent_by_backward()) return PyBool_FromLong(0);
  if (std::exchange(loop_thread, __builtin_thread_pointer()) == nullptr) machine.begin();
  return PyBool_FromLong(1);
}

PyObject* forget_training(PyObject*, PyObject*) {
  machine = {};
  lent = {};
  loop_thread = nullptr;
  stallwatch_hook_forget_stream();
  return none();
}

PyObject* trains_here(PyObject*, PyObject*) { return PyBool_FromLong(own_machine() != nullptr ? 1 : 0); }

PyObject* enter(PyObject*, PyObject* scope) {
  enter_phase(phase_in(scope));
  return none();
}

PyObject* leave(PyObject*, PyObject* scope) {
  leave_phase(phase_in(scope));
  return none();
}

PyObject* is_in(PyObject*, PyObject* scope) { return PyBool_FromLong(machine.is_in(phase_in(scope)) ? 1 : 0); }
PyObject* is_evaluating(PyObject*, PyObject*) { return PyBool_FromLong(machine.is_evaluating() ? 1 : 0); }

PyObject* fetch(PyObject*, PyObject* const* args, Py_ssize_t) {
  return PyBool_FromLong(begin_fetch(phase_in(args[0]), static_cast<Feed>(PyLong_AsLong(args[1]))) ? 1 : 0);
}

PyObject* run_out_of_batches(PyObject*, PyObject*) {
  if (Machine* own = own_machine()) own->run_out_of_batches();
  return none();
}

PyObject* fact(PyObject*, PyObject* const* args, Py_ssize_t) {
  const auto which = static_cast<TrainingField>(PyLong_AsLong(args[0]));
  const std::uint32_t value = which == TrainingField::parameters
                                  ? std::bit_cast<std::uint32_t>(static_cast<float>(PyLong_AsDouble(args[1])))
                                  : count_in(args[1]);
  stallwatch_hook_emit(Kind::fact, static_cast<std::uint32_t>(which), value);
  return PyErr_Occurred() != nullptr ? nullptr : none();
}

// For gc.callbacks, which calls it with "start" or "stop".
PyObject* on_collection(PyObject*, PyObject* const* args, Py_ssize_t count) {
  Machine* own = own_machine();
  if (own == nullptr || count < 1 || !PyUnicode_Check(args[0])) return none();
  if (PyUnicode_CompareWithASCIIString(args[0], "start") != 0) {
    own->leave(Phase::gc);
  } else if (stallwatch_recording() != 0) {
    own->enter(Phase::gc);
  }
  return none();
}

}  // namespace

void ProbeSink::show(Phase phase) {
  emit_inline(Kind::phase, static_cast<std::uint32_t>(phase), 0);
  if (times_a_device) stallwatch_hook_device_phase(phase);
}

void ProbeSink::move(Phase from, Phase to, Nanos time) {
  if (time < kMicrosecond) return;
  stallwatch_hook_emit(Kind::rephase, static_cast<std::uint32_t>(index_of(from) | (index_of(to) << 8)),
                       static_cast<std::uint32_t>(std::min<Nanos>(time / kMicrosecond, UINT32_MAX)));
}

bool time_phases_on(void* stream) {
  times_a_device = true;
  return stallwatch_hook_time_stream(stream);
}

Machine* own_machine() { return loop_thread == __builtin_thread_pointer() ? &machine : nullptr; }

bool is_lent_by_backward() {
  return !this_thread.is_pythons && own_machine() == nullptr && machine.is_in(Phase::backward);
}

[[gnu::hot]] void enter_phase(Phase scope) {
  if (Machine* own = own_machine()) {
    if (scope == Phase::backward) abandon_model_call();
    own->enter(scope);
  } else if (is_lent_by_backward()) {
    lent.switch_to(scope);
  }
}

[[gnu::hot]] void leave_phase(Phase scope) {
  if (Machine* own = own_machine()) {
    own->leave(scope);
    if (scope == Phase::backward) settle_lent_time();
  } else if (is_lent_by_backward()) {
    lent.switch_to(std::nullopt);
  }
}

[[gnu::hot]] bool begin_fetch(Phase scope, Feed feed) {
  if (own_machine() == nullptr) return false;
  abandon_model_call();
  machine.fetch(scope, feed);
  return true;
}

[[gnu::hot]] void note_step_to_machine() { machine.end_step(); }

bool begin_input_wait() {
  Machine* own = own_machine();
  if (own == nullptr || !own->is_between_scopes()) return false;
  own->fetch(Phase::input, Feed::queue);
  return true;
}

void end_input_wait() { leave_phase(Phase::input); }

bool add_phases(PyObject* module) {
  static PyMethodDef functions[] = {{"train_here", train_here, METH_NOARGS},
                                    {"trains_here", trains_here, METH_NOARGS},
                                    {"forget_training", forget_training, METH_NOARGS},
                                    {"enter", enter, METH_O},
                                    {"leave", leave, METH_O},
                                    {"is_in", is_in, METH_O},
                                    {"is_evaluating", is_evaluating, METH_NOARGS},
                                    {"fetch", method(fetch), METH_FASTCALL},
                                    {"run_out_of_batches", run_out_of_batches, METH_NOARGS},
                                    {"fact", method(fact), METH_FASTCALL},
                                    {"on_collection", method(on_collection), METH_FASTCALL},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
