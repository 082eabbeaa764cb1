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
  const bool added = add_events(module) && add_span(module) && add_channel(module) && add_wrapper(module) &&
                     add_locks(module) && add_queue_side(module) && add_simple_queue(module) && add_phases(module) &&
                     add_model_calls(module) && add_feed_tally(module) && add_loop_tally(module) && add_laps(module) &&
                     add_memory(module) && add_device_waits(module) && add_arrays(module) && add_models(module) &&
                     add_progress(module);
  return added ? 0 : -1;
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
