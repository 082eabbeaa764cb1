// One extension on the Limited API, for every CPython from 3.10.
#include <array>

#include "native.hpp"

namespace stallwatch::native {
namespace {

int execute(PyObject* module) {
  if (PyInterpreterState_GetID(PyInterpreterState_Get()) != 0) {
    PyErr_SetString(PyExc_ImportError, "stallwatch runs only in the main interpreter");
    return -1;
  }
  for (const auto add : {
           add_events,         add_span,         add_channel,      add_wrapper,
           add_function_patch, add_locks,        add_queues,       add_async_queues,
           add_pools,          add_tensors,      add_training,     add_metrics,
           add_model_calls,    add_loader_hooks, add_step_hooks,   add_iteration_counter,
           add_progress,       add_memory,       add_device_waits, add_arrays,
           add_models,         add_environment,  add_profiling,    add_generation,
           add_jit_calls,      add_enums,
       }) {
    if (!add(module)) return -1;
  }
  return 0;
}

}  // namespace
}  // namespace stallwatch::native

// NOLINTNEXTLINE(bugprone-reserved-identifier): CPython looks for this name
PyMODINIT_FUNC PyInit__native() {
  static std::array slots{PyModuleDef_Slot{Py_mod_exec, stallwatch::native::slot(stallwatch::native::execute)},
                          PyModuleDef_Slot{}};
  static PyModuleDef definition{.m_base = PyModuleDef_HEAD_INIT, .m_name = "_native", .m_slots = slots.data()};
  return PyModuleDef_Init(&definition);
}
