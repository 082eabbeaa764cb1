// Counts the laps of a progress bar's loop. A loop of millions of laps a second is told in batches.

#include "events/clock.hpp"
#include "native.hpp"
#include "probe/hook_api.hpp"
#include "progress.hpp"

namespace stallwatch::native {
namespace {

struct Laps {
  PyObject base;
  PyObject* iterator;  // null for a bar that is moved by hand
  stallwatch_name name;
  long long done;
  std::uint32_t untold;
  std::uint32_t stride;
  Nanos told_at;
  bool in_lap;
  PyObject* weak_references;
};

PyObject* laps_type = nullptr;

Laps& laps_of(PyObject* self) { return *reinterpret_cast<Laps*>(self); }

void tell(Laps& laps) {
  constexpr Nanos kOftenEnough = 100 * kMicrosecond;
  constexpr std::uint32_t kLongestStride = 256;
  stallwatch_hook_emit(Kind::iteration, laps.name, std::exchange(laps.untold, 0));
  const Nanos now = monotonic_now();
  laps.stride = now - std::exchange(laps.told_at, now) < kOftenEnough ? std::min(2 * laps.stride, kLongestStride) : 1;
}

void add(Laps& laps, std::uint32_t count) {
  laps.done += count;
  laps.untold += count;
  if (laps.untold >= laps.stride) tell(laps);
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject* name = nullptr;
  PyObject* planned = nullptr;
  PyObject* iterator = nullptr;
  if (PyArg_ParseTuple(args, "UO|O", &name, &planned, &iterator) == 0) return nullptr;
  auto* laps = allocate<Laps>(reinterpret_cast<PyObject*>(type));
  if (laps == nullptr) return nullptr;
  laps->iterator = Py_XNewRef(iterator);
  laps->name = intern(name);
  laps->stride = 1;
  stallwatch_hook_emit(Kind::loop_begin, laps->name, count_in(planned));
  return &laps->base;
}

PyObject* next(PyObject* self) {
  Laps& laps = laps_of(self);
  if (laps.iterator == nullptr) return nullptr;
  if (laps.in_lap) {
    note_advance(Advance::bar);
    add(laps, 1);
  }
  PyObject* item = PyIter_Next(laps.iterator);
  laps.in_lap = item != nullptr;
  if (item == nullptr && laps.untold > 0) tell(laps);
  return item;
}

PyObject* advance(PyObject* self, PyObject* count) {
  add(laps_of(self), count_in(count));
  return none();
}

// It passes for the generator that it holds.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  if (laps_of(self).iterator != nullptr && PyUnicode_CompareWithASCIIString(name, "__class__") == 0)
    return PyObject_GetAttr(laps_of(self).iterator, name);
  PyObject* own = PyObject_GenericGetAttr(self, name);
  if (own != nullptr || laps_of(self).iterator == nullptr) return own;
  PyErr_Clear();
  return PyObject_GetAttr(laps_of(self).iterator, name);
}

PyObject* describe(PyObject* self) {
  return laps_of(self).iterator != nullptr ? PyObject_Repr(laps_of(self).iterator) : PyUnicode_FromString("<Laps>");
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(laps_of(self).iterator);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  if (laps_of(self).untold > 0) tell(laps_of(self));
  Py_XDECREF(laps_of(self).iterator);
  free_object(self);
}

}  // namespace

bool is_laps(PyObject* object) { return reinterpret_cast<PyObject*>(Py_TYPE(object)) == laps_type; }

bool add_laps(PyObject* module) {
  static PyMethodDef methods[] = {{"advance", advance, METH_O}, {}};
  static PyMemberDef members[] = {{"done", T_LONGLONG, offsetof(Laps, done), READONLY},
                                  {"__weaklistoffset__", T_PYSSIZET, offsetof(Laps, weak_references), READONLY},
                                  {}};
  static PyType_Slot slots[] = {{Py_tp_new, slot(create)},        {Py_tp_dealloc, slot(destroy)},
                                {Py_tp_traverse, slot(traverse)}, {Py_tp_iter, slot(PyObject_SelfIter)},
                                {Py_tp_iternext, slot(next)},     {Py_tp_getattro, slot(get_attribute)},
                                {Py_tp_repr, slot(describe)},     {Py_tp_methods, methods},
                                {Py_tp_members, members},         {}};
  static PyType_Spec spec{"stallwatch._native.Laps", sizeof(Laps), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
  return add_type(module, laps_type, spec);
}

}  // namespace stallwatch::native
