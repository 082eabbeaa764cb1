// The module `nothing`. Its context manager Nothing(name) does just that, and so shows the least that a span can cost.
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
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "nothing", nullptr, 0};
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddObject(module, "Nothing", PyType_FromSpec(&spec));
  return module;
}
