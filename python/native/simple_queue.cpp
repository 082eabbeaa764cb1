// Follows queue.SimpleQueue, which is built in and takes no attributes. No Python code runs here:
// its put must stay safe to call from a finalizer.
#include "builtin_patch.hpp"
#include "channel.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

PyMethodDef queue_size;
PyInterpreterState* main_interpreter = nullptr;
PyObject* entries = nullptr;  // by the queue's address: (its Channel or None, a weak reference that removes the entry)

PyObject* forget(PyObject* address, PyObject*) {
  if (PyDict_DelItem(entries, address) != 0) PyErr_Clear();
  return none();
}

bool remember(PyObject* queue, PyObject* address, PyObject* channel) {
  static PyMethodDef on_death{"forget", forget, METH_O};
  PyObject* callback = PyCFunction_New(&on_death, address);
  PyObject* entry = callback != nullptr ? Py_BuildValue("ON", channel, PyWeakref_NewRef(queue, callback)) : nullptr;
  const bool stored = entry != nullptr && PyDict_SetItem(entries, address, entry) == 0;
  Py_XDECREF(entry);
  Py_XDECREF(callback);
  return stored;
}

// Borrowed. None for a pool's own queue, whose waits count but whose items do not. Null to leave the call alone.
PyObject* channel_for(PyObject* queue) {
  if (!this_thread.is_heard() || PyInterpreterState_Get() != main_interpreter) return nullptr;
  PyObject* address = PyLong_FromVoidPtr(queue);
  PyObject* entry = address != nullptr ? PyDict_GetItem(entries, address) : nullptr;
  if (entry == nullptr && address != nullptr) {
    auto* channel = reinterpret_cast<PyObject*>(new_channel(0, STALLWATCH_UNBOUNDED, 0));
    if (channel != nullptr && remember(queue, address, channel)) entry = PyDict_GetItem(entries, address);
    Py_XDECREF(channel);
  }
  Py_XDECREF(address);
  if (entry == nullptr) PyErr_Clear();
  return entry != nullptr ? PyTuple_GetItem(entry, 0) : nullptr;
}

std::uint32_t depth_of(PyObject* queue) {
  PyObject* size = queue_size.ml_meth(queue, nullptr);
  if (size == nullptr) {
    PyErr_Clear();
    return STALLWATCH_UNKNOWN_DEPTH;
  }
  const auto depth = static_cast<std::uint32_t>(PyLong_AsSsize_t(size));
  Py_DECREF(size);
  return depth;
}

PyObject* put(const BuiltinCall& call) {
  PyObject* result = call.proceed();
  stallwatch_channel* channel = result != nullptr ? channel_in(channel_for(call.self)) : nullptr;
  if (channel != nullptr) stallwatch_put(channel, 1, depth_of(call.self));
  return result;
}

template <bool CanBlock>
PyObject* get(const BuiltinCall& call) {
  PyObject* known = channel_for(call.self);
  if (known == nullptr) return call.proceed();
  Py_INCREF(known);
  stallwatch_channel* channel = channel_in(known);
  const bool waits =
      CanBlock && depth_of(call.self) == 0 && call.may_block() &&
      begin_wait({.reason = STALLWATCH_WAIT_GET, .channel = channel != nullptr ? *channel : stallwatch_channel{}});
  PyObject* item = call.proceed();
  if (waits) end_wait(item == nullptr);
  if (channel != nullptr && item != nullptr) stallwatch_get(channel, 1, depth_of(call.self));
  if (channel != nullptr && item == nullptr) stallwatch_miss(STALLWATCH_WAIT_GET, channel);
  Py_DECREF(known);
  return item;
}

PyObject* watch_simple_queue(PyObject*, PyObject* type) {
  queue_size = find_builtin(type, "qsize");
  const bool patched = queue_size.ml_flags == METH_NOARGS && patch_builtin(type, "put", put) &&
                       patch_builtin(type, "put_nowait", put) && patch_builtin(type, "get", get<true>) &&
                       patch_builtin(type, "get_nowait", get<false>);
  return patched ? none() : PyErr_Format(PyExc_TypeError, "%R is not built as expected", type);
}

PyObject* mark_pool_queue(PyObject*, PyObject* queue) {
  PyObject* address = PyLong_FromVoidPtr(queue);
  const bool stored = address != nullptr && remember(queue, address, Py_None);
  Py_XDECREF(address);
  return stored ? none() : nullptr;
}

}  // namespace

bool add_simple_queue(PyObject* module) {
  static PyMethodDef functions[] = {
      {"watch_simple_queue", watch_simple_queue, METH_O}, {"mark_pool_queue", mark_pool_queue, METH_O}, {}};
  main_interpreter = PyInterpreterState_Get();
  if (entries == nullptr) entries = PyDict_New();
  return entries != nullptr && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
