// The module `nothing`. Its context manager Nothing(name) and its hook(...) do just that: the floors for a span and a
// step.
#include <Python.h>

#include <array>

namespace {

PyObject* enter(PyObject* self, PyObject* /*none*/) { return Py_NewRef(self); }
PyObject* leave(PyObject* /*self*/, PyObject* const* /*arguments*/, Py_ssize_t /*count*/) { Py_RETURN_NONE; }

}  // namespace

PyMODINIT_FUNC PyInit_nothing() {
  static std::array<PyMethodDef, 3> methods{
      {{"__enter__", enter, METH_NOARGS},
       {"__exit__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(leave)), METH_FASTCALL}}};
  static std::array<PyType_Slot, 3> slots{
      {{Py_tp_new, reinterpret_cast<void*>(PyType_GenericNew)}, {Py_tp_methods, methods.data()}}};
  static PyType_Spec spec{"nothing.Nothing", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots.data()};
  static std::array<PyMethodDef, 2> functions{{{"hook", methods[1].ml_meth, METH_FASTCALL}}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "nothing", nullptr, 0, functions.data()};
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddObject(module, "Nothing", PyType_FromSpec(&spec));
  return module;
}
