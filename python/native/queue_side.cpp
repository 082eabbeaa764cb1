// Follows a queue.Queue through its two conditions, and leaves the queue's own methods alone.
//
// Every put ends by notifying `not_empty` and every get `not_full`, with the mutex held, so the
// order and the depth are exact, in subclasses too. These methods are quicker than the Python ones
// that they replace, which pays for the event.
#include "channel.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

// What a condition's `_stallwatch` attribute holds, as a tuple.
enum Field : std::uint8_t { kChannel, kIsNotFull, kWeakQueue, kWaiters, kLockExit };

PyObject* state_name = nullptr;
PyObject* items_name = nullptr;
PyObject* plain_notify = nullptr;
PyObject* plain_wait = nullptr;
PyObject* plain_exit = nullptr;
PyObject* gave_up = nullptr;  // (Empty, Full)

// Borrowed from the condition. Null for one that the job made from the class of ours.
PyObject* state_of(PyObject* condition) {
  PyObject* state = PyObject_GetAttr(condition, state_name);
  if (state == nullptr) PyErr_Clear();
  Py_XDECREF(state);
  return state;
}

stallwatch_channel* channel_of(PyObject* state) { return channel_in(PyTuple_GetItem(state, kChannel)); }
bool is_not_full(PyObject* state) { return PyTuple_GetItem(state, kIsNotFull) == Py_True; }
stallwatch_wait reason_of(PyObject* state) { return is_not_full(state) ? STALLWATCH_WAIT_PUT : STALLWATCH_WAIT_GET; }

std::uint32_t depth_of(PyObject* state) {
  PyObject* weak = PyTuple_GetItem(state, kWeakQueue);
  if (weak == Py_None) return STALLWATCH_UNKNOWN_DEPTH;
  PyObject* queue = PyObject_CallNoArgs(weak);
  PyObject* items = queue != nullptr ? PyObject_GetAttr(queue, items_name) : nullptr;
  const Py_ssize_t depth = items != nullptr ? PyObject_Size(items) : -1;
  Py_XDECREF(items);
  Py_XDECREF(queue);
  if (depth < 0) PyErr_Clear();
  return depth < 0 ? STALLWATCH_UNKNOWN_DEPTH : static_cast<std::uint32_t>(depth);
}

PyObject* call_plain(PyObject* function, PyObject* self, PyObject* args, PyObject* keywords) {
  const Py_ssize_t count = PyTuple_Size(args);
  PyObject* all = PyTuple_New(count + 1);
  if (all == nullptr) return nullptr;
  PyTuple_SetItem(all, 0, Py_NewRef(self));
  for (Py_ssize_t i = 0; i < count; ++i) PyTuple_SetItem(all, i + 1, Py_NewRef(PyTuple_GetItem(args, i)));
  PyObject* result = PyObject_Call(function, all, keywords);
  Py_DECREF(all);
  return result;
}

PyObject* notify(PyObject* self, PyObject* args, PyObject* keywords) {
  // With a count it is notify_all, as in a shutdown, and no item moved.
  PyObject* state = PyTuple_Size(args) == 0 && keywords == nullptr ? state_of(self) : nullptr;
  if (state == nullptr) return call_plain(plain_notify, self, args, keywords);
  if (this_thread.is_heard())
    (is_not_full(state) ? stallwatch_get : stallwatch_put)(channel_of(state), 1, depth_of(state));
  return PyObject_Size(PyTuple_GetItem(state, kWaiters)) == 0 ? none() : call_plain(plain_notify, self, args, keywords);
}

PyObject* wait(PyObject* self, PyObject* args, PyObject* keywords) {
  PyObject* state = state_of(self);
  const bool waits = state != nullptr && begin_wait({.reason = reason_of(state), .channel = *channel_of(state)});
  PyObject* result = call_plain(plain_wait, self, args, keywords);
  if (waits) end_wait(result == Py_False);
  return result;
}

PyObject* leave(PyObject* self, PyObject* args) {
  PyObject* state = PyTuple_Size(args) == 3 ? state_of(self) : nullptr;
  if (state == nullptr) return call_plain(plain_exit, self, args, nullptr);
  PyObject* raised = PyTuple_GetItem(args, 0);
  if (raised != Py_None && PyErr_GivenExceptionMatches(raised, gave_up) != 0 && this_thread.is_heard()) {
    stallwatch_miss(reason_of(state), channel_of(state));
  }
  return PyObject_Call(PyTuple_GetItem(state, kLockExit), args, nullptr);
}

// Gives a subclass of Condition the methods above.
PyObject* equip_queue_side(PyObject*, PyObject* args) {
  static PyMethodDef methods[] = {{"notify", method(notify), METH_VARARGS | METH_KEYWORDS},
                                  {"wait", method(wait), METH_VARARGS | METH_KEYWORDS},
                                  {"__exit__", leave, METH_VARARGS}};
  PyObject* type = nullptr;
  if (PyArg_ParseTuple(args, "O!OOOO", &PyType_Type, &type, &plain_notify, &plain_wait, &plain_exit, &gave_up) == 0)
    return nullptr;
  for (PyObject* kept : {plain_notify, plain_wait, plain_exit, gave_up}) Py_INCREF(kept);
  for (PyMethodDef& each : methods) {
    PyObject* descriptor = PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type), &each);
    const int status = descriptor != nullptr ? PyObject_SetAttrString(type, each.ml_name, descriptor) : -1;
    Py_XDECREF(descriptor);
    if (status != 0) return nullptr;
  }
  return none();
}

}  // namespace

bool add_queue_side(PyObject* module) {
  static PyMethodDef functions[] = {{"equip_queue_side", equip_queue_side, METH_VARARGS}, {}};
  state_name = PyUnicode_InternFromString("_stallwatch");
  items_name = PyUnicode_InternFromString("queue");
  return state_name != nullptr && items_name != nullptr && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
