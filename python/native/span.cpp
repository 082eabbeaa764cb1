// The context manager behind stallwatch.span.
#include <stallwatch/detail/cursor.hpp>

#include <array>
#include <utility>

#include "native.hpp"
#include "probe/hook_api.hpp"
#include "progress.hpp"

namespace stallwatch::native {
namespace {

struct Span {
  PyObject base;
  PyObject* text;
  stallwatch_name name;
};

PyObject* span_type = nullptr;

// A span has no state, so one object serves each use of a name. That saves hashing the text, and an allocation.
std::array<Span*, 251> recent_spans;

PyObject* create(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  static const char* names[] = {"name", nullptr};
  PyObject* name = PyTuple_Size(args) == 1 && keywords == nullptr ? PyTuple_GetItem(args, 0) : nullptr;
  if ((name == nullptr || !PyUnicode_CheckExact(name)) &&
      PyArg_ParseTupleAndKeywords(args, keywords, "U:span", const_cast<char**>(names), &name) == 0) {
    return nullptr;
  }
  Span*& recent = recent_spans[reinterpret_cast<std::uintptr_t>(name) % recent_spans.size()];
  if (recent != nullptr && recent->text == name && Py_TYPE(&recent->base) == type) return Py_NewRef(&recent->base);
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(name, &size);
  if (bytes == nullptr) PyErr_Clear();
  auto* span = allocate<Span>(reinterpret_cast<PyObject*>(type));
  if (span == nullptr) return nullptr;
  span->text = Py_NewRef(name);
  span->name = bytes != nullptr ? stallwatch_hook_intern_range(bytes, static_cast<std::size_t>(size)) : kNoName;
  // A user's subclass may have state, and a recorder may attach later.
  if (span->name != kNoName && PyType_GetSlot(type, Py_tp_base) == span_type) {
    Py_INCREF(&span->base);
    if (Span* old = std::exchange(recent, span)) Py_DECREF(&old->base);
  }
  return &span->base;
}

void destroy(PyObject* self) {
  Py_DECREF(reinterpret_cast<Span*>(self)->text);
  free_object(self);
}

// copy and pickle call this.
PyObject* arguments_of(PyObject* self, PyObject*) { return PyTuple_Pack(1, reinterpret_cast<Span*>(self)->text); }

PyObject* enter(PyObject* self, PyObject*) {
  if (stallwatch_recording() != 0) detail::begin_span(reinterpret_cast<Span*>(self)->name);
  return Py_NewRef(self);
}

PyObject* leave(PyObject* self, PyObject* const*, Py_ssize_t) {
  if (stallwatch_recording() != 0) detail::end_span(reinterpret_cast<Span*>(self)->name);
  note_advance(Advance::mark);
  return none();
}

}  // namespace

bool add_span(PyObject* module) {
  static PyMethodDef methods[] = {{"__enter__", enter, METH_NOARGS},
                                  {"__exit__", method(leave), METH_FASTCALL},
                                  {"__getnewargs__", arguments_of, METH_NOARGS},
                                  {}};
  static PyType_Slot slots[] = {
      {Py_tp_new, slot(create)}, {Py_tp_dealloc, slot(destroy)}, {Py_tp_methods, methods}, {}};
  static PyType_Spec spec{"stallwatch._native.Span", sizeof(Span), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  return add_type(module, span_type, spec);
}

}  // namespace stallwatch::native
