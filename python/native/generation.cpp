#include "generation.hpp"

#include "events/workloads.hpp"
#include "function_patch.hpp"

namespace stallwatch::native {
namespace {

// The decoding loop calls this function once it knows that a step's tokens exist, so they need no wait of ours.
[[gnu::hot]] PyObject* on_step_edge(const FunctionCall& call) {
  PyObject* goes_on = call.proceed();
  Decoding& own = decoding;
  if (!own.is_timed || goes_on == nullptr || !std::exchange(own.has_begun, true)) return goes_on;
  const Nanos now = hook_time();
  const Nanos since = std::exchange(own.since, now);
  send_record(TokenRecord{
      .duration_us = clamp_count((now - since) / kMicrosecond),
      .sampling_us = own.model_returned > since ? clamp_count((now - own.model_returned) / kMicrosecond) : 0,
      .sequences = own.sequences,
      .length = own.length + own.steps,
      .is_first = own.steps == 0 ? 1U : 0U});
  ++own.steps;
  return goes_on;
}

PyObject* watch_decoding_steps(PyObject*, PyObject* function) {
  return patch_python_function(function, on_step_edge) ? none() : nullptr;
}

PyObject* begin_decoding(PyObject*, PyObject* args) {
  long long began = 0;
  Decoding own{.is_timed = true};
  if (PyArg_ParseTuple(args, "LII", &began, &own.sequences, &own.length) == 0) return nullptr;
  own.since = began;
  decoding = own;
  return none();
}

// It returns the steps so far.
PyObject* time_decoding(PyObject*, PyObject* is_timed) {
  decoding.is_timed = is_timed == Py_True;
  return PyLong_FromUnsignedLong(decoding.steps);
}

}  // namespace

bool add_generation(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_decoding_steps", watch_decoding_steps, METH_O},
                                    {"begin_decoding", begin_decoding, METH_VARARGS},
                                    {"time_decoding", time_decoding, METH_O},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
