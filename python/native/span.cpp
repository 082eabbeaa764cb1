// The context manager behind stallwatch.span.
#include <array>
#include <utility>

#include "native.hpp"

namespace stallwatch::native {
namespace {

struct Span {
  PyObject base;
  stallwatch_name name;
};

PyObject* span_type = nullptr;

// A span has no state, so one object serves each use of a name. That saves hashing the text, and an allocation.
struct Recent {
  PyObject* name = nullptr;
  PyObject* span = nullptr;
};
std::array<Recent, 251> recent_spans;

PyObject* create(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  static const char* names[] = {"name", nullptr};
  PyObject* name = PyTuple_Size(args) == 1 && keywords == nullptr ? PyTuple_GetItem(args, 0) : nullptr;
  if ((name == nullptr || !PyUnicode_CheckExact(name)) &&
      PyArg_ParseTupleAndKeywords(args, keywords, "U:span", const_cast<char**>(names), &name) == 0) {
    return nullptr;
  }
  Recent& recent = recent_spans[reinterpret_cast<std::uintptr_t>(name) % recent_spans.size()];
  if (recent.name == name && Py_TYPE(recent.span) == type) return Py_NewRef(recent.span);
  auto* span = allocate<Span>(reinterpret_cast<PyObject*>(type));
  if (span == nullptr) return nullptr;
  span->name = intern(name);
  // A user's subclass may have state, and a recorder may attach later.
  if (span->name != 0 && PyType_GetSlot(type, Py_tp_base) == span_type && PyUnicode_CheckExact(name)) {
    const Recent old = std::exchange(recent, {.name = Py_NewRef(name), .span = Py_NewRef(&span->base)});
    Py_XDECREF(old.name);
    Py_XDECREF(old.span);
  }
  return &span->base;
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
  return add_type(module, span_type, spec);
}

}  // namespace stallwatch::native
