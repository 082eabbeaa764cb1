// The context manager behind stallwatch.span.
#include "native.hpp"

namespace stallwatch::native {
namespace {

struct Span {
  PyObject base;
  stallwatch_name name;
};

PyObject* create(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  static const char* names[] = {"name", nullptr};
  PyObject* name = PyTuple_Size(args) == 1 && keywords == nullptr ? PyTuple_GetItem(args, 0) : nullptr;
  if ((name == nullptr || !PyUnicode_CheckExact(name)) &&
      PyArg_ParseTupleAndKeywords(args, keywords, "U:span", const_cast<char**>(names), &name) == 0) {
    return nullptr;
  }
  auto* span = allocate<Span>(reinterpret_cast<PyObject*>(type));
  if (span != nullptr) span->name = intern(name);
  return reinterpret_cast<PyObject*>(span);
}

PyObject* enter(PyObject* self, PyObject*) {
  stallwatch_span_begin(reinterpret_cast<Span*>(self)->name);
  return Py_NewRef(self);
}

PyObject* leave(PyObject* self, PyObject* const*, Py_ssize_t) {
  stallwatch_span_end(reinterpret_cast<Span*>(self)->name);
  return none();
}

}  // namespace

bool add_span(PyObject* module) {
  static PyMethodDef methods[] = {{"__enter__", enter, METH_NOARGS}, {"__exit__", method(leave), METH_FASTCALL}, {}};
  static PyType_Slot slots[] = {
      {Py_tp_new, slot(create)}, {Py_tp_dealloc, slot(free_object)}, {Py_tp_methods, methods}, {}};
  static PyType_Spec spec{"stallwatch._native.Span", sizeof(Span), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  static PyObject* type = nullptr;
  return add_type(module, type, spec);
}

}  // namespace stallwatch::native
