#include "profiling.hpp"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "gpu/hook_api.hpp"
#include "probe/hook_api.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

using State = arena::ProfileState;

PyObject* profile_state(PyObject*, PyObject*) {
  const arena::ProfileExchange* exchange = stallwatch_hook_profile_exchange();
  return PyLong_FromUnsignedLong(std::to_underlying(exchange != nullptr ? exchange->state.load() : State::none));
}

// Takes the state that is expected and the next. It returns the trace's path, or None if the state was another.
PyObject* swap_profile_state(PyObject*, PyObject* args) {
  unsigned int expected = 0;
  unsigned int next = 0;
  if (PyArg_ParseTuple(args, "II", &expected, &next) == 0) return nullptr;
  arena::ProfileExchange* exchange = stallwatch_hook_profile_exchange();
  if (State before{expected}; exchange == nullptr || !exchange->state.compare_exchange_strong(before, State{next}))
    return none();
  if (State{next} == State::taken) exchange->taker_pid = getpid();
  const auto size = static_cast<Py_ssize_t>(strnlen(exchange->path.data(), exchange->path.size()));
  return PyBytes_FromStringAndSize(exchange->path.data(), size);
}

PyObject* set_profiling(PyObject*, PyObject* value) {
  hook_state.is_profiling = value == Py_True;
  stallwatch_hook_pause_timing(hook_state.is_profiling);
  stallwatch_hook_emit(Kind::fact, static_cast<std::uint32_t>(TrainingField::profiling),
                       hook_state.is_profiling ? 1 : 0);
  return none();
}

// The job's loop may stop for good in the middle of a profile, and then no hook runs again. So a short-lived thread has
// the main thread call `check_profile` after that many seconds.
PyObject* check_profile_later(PyObject*, PyObject* seconds) {
  const auto wait_and_ask = [](void* delay_ms) -> void* {
    poll(nullptr, 0, static_cast<int>(reinterpret_cast<std::uintptr_t>(delay_ms)));
    const auto check = [](void*) {
      ask(Callback::check_profile);
      return Reference(raise_if_interrupted(none())) ? 0 : -1;
    };
    if (Py_IsInitialized() != 0) Py_AddPendingCall(check, nullptr);
    return nullptr;
  };
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // The job's signals must not go to our thread.
  const auto delay_ms = static_cast<std::uintptr_t>(1000 * PyFloat_AsDouble(seconds)) + 10;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the thread takes one word
  if (pthread_t thread{}; pthread_create(&thread, nullptr, wait_and_ask, reinterpret_cast<void*>(delay_ms)) == 0)
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return none();
}

PyObject* is_profiling(PyObject*, PyObject*) { return PyBool_FromLong(hook_state.is_profiling ? 1 : 0); }

PyObject* has_paused() { return hook_state.step_has_paused ? Py_True : Py_False; }

}  // namespace

void look_for_profile_request() {
  arena::ProfileExchange* exchange = stallwatch_hook_profile_exchange();
  if (exchange == nullptr || hook_state.has_jitted_steps) return;
  if (exchange->has_steps.load(std::memory_order_relaxed) == 0) exchange->has_steps = 1;
  const State state = exchange->state.load(std::memory_order_relaxed);
  hook_state.reports_step_edges |= state == State::wanted_now || state == State::wanted_when_warm;
}

// A profile begins and ends with a wait for the device, which would break another thread's capture.
void pass_step_edge(PyObject* model) {
  if (hook_state.is_capturing_graph) return;
  hook_state.reports_step_edges = ask(Callback::pass_step_edge, {model, has_paused()}).get() == Py_True;
  hook_state.step_has_paused = false;
}

PyObject* begin_annotation(PyObject* module) {
  if (hook_state.is_capturing_graph) return nullptr;
  Reference annotation = ask(Callback::begin_annotation, {module, has_paused()});
  return annotation.get() != Py_None ? annotation.release() : nullptr;
}

void end_annotation(PyObject* annotation) { ask(Callback::end_annotation, {Reference(annotation).get()}); }

bool add_profiling(PyObject* module) {
  static PyMethodDef functions[] = {
      {"profile_state", profile_state, METH_NOARGS}, {"swap_profile_state", swap_profile_state, METH_VARARGS},
      {"set_profiling", set_profiling, METH_O},      {"check_profile_later", check_profile_later, METH_O},
      {"is_profiling", is_profiling, METH_NOARGS},   {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
