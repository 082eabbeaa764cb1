// Counts the iterations of a progress bar's loop. Those of a very quick loop are reported in batches.

#include "events/clock.hpp"
#include "native.hpp"
#include "probe/hook_api.hpp"
#include "progress.hpp"

namespace stallwatch::native {
namespace {

struct IterationCounter {
  PyObject base;
  PyObject* iterator;  // It is null for a bar that is moved by hand.
  stallwatch_name name;
  long long done;
  std::uint32_t unreported;
  std::uint32_t stride;
  Nanos reported_at;
  bool in_iteration;
  PyObject* weak_references;
};

PyObject* counter_type = nullptr;

IterationCounter& counter_of(PyObject* self) { return *reinterpret_cast<IterationCounter*>(self); }

void report(IterationCounter& counter) {
  constexpr Nanos kOftenEnough = 100 * kMicrosecond;
  constexpr std::uint32_t kLongestStride = 256;
  stallwatch_hook_emit(Kind::iteration, counter.name, std::exchange(counter.unreported, 0));
  const Nanos now = monotonic_now();
  counter.stride =
      now - std::exchange(counter.reported_at, now) < kOftenEnough ? std::min(2 * counter.stride, kLongestStride) : 1;
}

void add(IterationCounter& counter, std::uint32_t count) {
  counter.done += count;
  counter.unreported += count;
  if (counter.unreported >= counter.stride) report(counter);
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject* name = nullptr;
  PyObject* planned = nullptr;
  PyObject* iterator = nullptr;
  if (PyArg_ParseTuple(args, "UO|O", &name, &planned, &iterator) == 0) return nullptr;
  auto* counter = allocate<IterationCounter>(reinterpret_cast<PyObject*>(type));
  if (counter == nullptr) return nullptr;
  counter->iterator = Py_XNewRef(iterator);
  counter->name = intern(name);
  counter->stride = 1;
  stallwatch_hook_emit(Kind::loop_begin, counter->name, count_in(planned));
  return &counter->base;
}

PyObject* next(PyObject* self) {
  IterationCounter& counter = counter_of(self);
  if (counter.iterator == nullptr) return nullptr;
  if (counter.in_iteration) {
    note_advance(Advance::bar);
    add(counter, 1);
  }
  PyObject* item = PyIter_Next(counter.iterator);
  counter.in_iteration = item != nullptr;
  if (item == nullptr && counter.unreported > 0) report(counter);
  return item;
}

PyObject* advance(PyObject* self, PyObject* count) {
  add(counter_of(self), count_in(count));
  return none();
}

// It passes for the generator that it holds.
PyObject* get_attribute(PyObject* self, PyObject* name) {
  if (counter_of(self).iterator != nullptr && PyUnicode_CompareWithASCIIString(name, "__class__") == 0)
    return PyObject_GetAttr(counter_of(self).iterator, name);
  PyObject* own = PyObject_GenericGetAttr(self, name);
  if (own != nullptr || counter_of(self).iterator == nullptr) return own;
  PyErr_Clear();
  return PyObject_GetAttr(counter_of(self).iterator, name);
}

PyObject* describe(PyObject* self) {
  return counter_of(self).iterator != nullptr ? PyObject_Repr(counter_of(self).iterator)
                                              : PyUnicode_FromString("<IterationCounter>");
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(counter_of(self).iterator);
  return 0;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  if (counter_of(self).unreported > 0) report(counter_of(self));
  Py_XDECREF(counter_of(self).iterator);
  free_object(self);
}

}  // namespace

bool is_iteration_counter(PyObject* object) { return reinterpret_cast<PyObject*>(Py_TYPE(object)) == counter_type; }

bool add_iteration_counter(PyObject* module) {
  static PyMethodDef methods[] = {{"advance", advance, METH_O}, {}};
  static PyMemberDef members[] = {
      {"done", T_LONGLONG, offsetof(IterationCounter, done), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(IterationCounter, weak_references), READONLY},
      {}};
  static PyType_Slot slots[] = {{Py_tp_new, slot(create)},        {Py_tp_dealloc, slot(destroy)},
                                {Py_tp_traverse, slot(traverse)}, {Py_tp_iter, slot(PyObject_SelfIter)},
                                {Py_tp_iternext, slot(next)},     {Py_tp_getattro, slot(get_attribute)},
                                {Py_tp_repr, slot(describe)},     {Py_tp_methods, methods},
                                {Py_tp_members, members},         {}};
  static PyType_Spec spec{"stallwatch._native.IterationCounter", sizeof(IterationCounter), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
  return add_type(module, counter_type, spec);
}

}  // namespace stallwatch::native
