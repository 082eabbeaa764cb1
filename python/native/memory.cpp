// Memory snapshots and regions, for stallwatch/memory.py. A snapshot crosses as a tuple in the order of its fields.
#include <stallwatch/memory.h>

#include <cstdio>
#include <cstring>

#include "events/device.hpp"
#include "native.hpp"
#include "probe/hook_api.hpp"
#include "sdk/hook_api.hpp"

namespace stallwatch::native {
namespace {

constexpr const char* kRegion = "stallwatch.region";

// The first call may take a second, to open the driver.
auto without_the_gil(const auto& call) {
  PyThreadState* state = PyEval_SaveThread();
  const auto result = call();
  PyEval_RestoreThread(state);
  return result;
}

PyObject* to_tuple(const stallwatch_snapshot& snapshot) {
  return Py_BuildValue("(LLiyiyLLL)", snapshot.ram_bytes, snapshot.vram_bytes, snapshot.vram_scope,
                       snapshot.vram_source, snapshot.device_index, snapshot.device_name, snapshot.device_total_bytes,
                       snapshot.device_free_bytes, snapshot.device_used_bytes);
}

int from_tuple(PyObject* tuple, stallwatch_snapshot* snapshot) {
  const char* source = nullptr;
  const char* name = nullptr;
  *snapshot = {};
  if (PyArg_ParseTuple(tuple, "LLiyiyLLL", &snapshot->ram_bytes, &snapshot->vram_bytes, &snapshot->vram_scope, &source,
                       &snapshot->device_index, &name, &snapshot->device_total_bytes, &snapshot->device_free_bytes,
                       &snapshot->device_used_bytes) == 0) {
    return 0;
  }
  std::snprintf(snapshot->device_name, sizeof snapshot->device_name, "%s", name);
  return 1;
}

PyObject* bytes_of(const auto& format) {
  const std::size_t size = format(nullptr, 0);
  PyObject* text = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size));
  if (text != nullptr && size > 0) format(PyBytes_AsString(text), size + 1);
  return text;
}

PyObject* snapshot(PyObject*, PyObject* args) {
  int device = 0;
  if (PyArg_ParseTuple(args, "i", &device) == 0) return nullptr;
  return to_tuple(without_the_gil([&] { return stallwatch_memory_snapshot(device); }));
}

PyObject* difference(PyObject*, PyObject* args) {
  stallwatch_snapshot before;
  stallwatch_snapshot after;
  if (PyArg_ParseTuple(args, "O&O&", from_tuple, &before, from_tuple, &after) == 0) return nullptr;
  const stallwatch_memory_delta delta = stallwatch_memory_difference(&before, &after);
  return Py_BuildValue("(iddi)", delta.has_ram, delta.ram_mib, delta.vram_mib, delta.vram_scope);
}

PyObject* format_delta(PyObject*, PyObject* args) {
  const char* label = nullptr;
  stallwatch_memory_delta delta{};
  if (PyArg_ParseTuple(args, "ypddi", &label, &delta.has_ram, &delta.ram_mib, &delta.vram_mib, &delta.vram_scope) == 0)
    return nullptr;
  return bytes_of(
      [&](char* text, std::size_t room) { return stallwatch_memory_format_delta(text, room, label, &delta); });
}

PyObject* format_change(PyObject*, PyObject* args) {
  const char* label = nullptr;
  stallwatch_snapshot before;
  stallwatch_snapshot after;
  if (PyArg_ParseTuple(args, "yO&O&", &label, from_tuple, &before, from_tuple, &after) == 0) return nullptr;
  return bytes_of([&](char* text, std::size_t room) {
    return stallwatch_memory_format_change(text, room, label, &before, &after);
  });
}

PyObject* begin_region(PyObject*, PyObject* args) {
  const char* name = nullptr;
  int device = 0;
  if (PyArg_ParseTuple(args, "yi", &name, &device) == 0) return nullptr;
  stallwatch_region* region = without_the_gil([&] { return stallwatch_region_begin(name, device); });
  if (region == nullptr) return PyErr_NoMemory();
  return PyCapsule_New(region, kRegion, [](PyObject* abandoned) {
    stallwatch_region_end(static_cast<stallwatch_region*>(PyCapsule_GetPointer(abandoned, kRegion)));
  });
}

PyObject* end_region(PyObject*, PyObject* capsule) {
  auto* region = static_cast<stallwatch_region*>(PyCapsule_GetPointer(capsule, kRegion));
  if (region == nullptr) return nullptr;
  PyCapsule_SetDestructor(capsule, nullptr);
  PyCapsule_SetName(capsule, nullptr);
  const stallwatch_region_result result = without_the_gil([&] { return stallwatch_region_end(region); });
  return Py_BuildValue("(NNLL)", to_tuple(result.before), to_tuple(result.after), result.ram_peak_bytes,
                       result.vram_peak_bytes);
}

PyObject* forking_frame = nullptr;

// Python counts the threads before it returns to the frame that forked, but may run other hooks' frames first.
int resume_once_returned(void*) {
  Reference caller(Py_XNewRef(reinterpret_cast<PyObject*>(PyEval_GetFrame())));
  bool is_inside = false;
  while (caller && caller.get() != Py_None && !is_inside) {
    caller.reset(PyObject_GetAttrString(caller.get(), "f_back"));
    is_inside = caller.get() == forking_frame;
  }
  PyErr_Clear();
  if (is_inside && forking_frame != nullptr && Py_AddPendingCall(resume_once_returned, nullptr) == 0) return 0;
  Py_CLEAR(forking_frame);
  stallwatch_hook_hold_regions(false);
  return 0;
}

PyObject* before_fork(PyObject*, PyObject*) {
  stallwatch_hook_hold_regions(true);
  return none();
}

PyObject* after_fork(PyObject*, PyObject*) {
  Py_XDECREF(std::exchange(forking_frame, Py_XNewRef(reinterpret_cast<PyObject*>(PyEval_GetFrame()))));
  if (Py_AddPendingCall(resume_once_returned, nullptr) != 0) resume_once_returned(nullptr);
  return none();
}

PyObject* report_pool(PyObject*, PyObject* args) {
  MemoryRecord record;
  if (PyArg_ParseTuple(args, "bLLLL", &record.kind, &record.bytes, &record.peak_bytes, &record.room_bytes,
                       &record.spare_bytes) == 0)
    return nullptr;
  send_record(record);
  return none();
}

}  // namespace

bool add_memory(PyObject* module) {
  static PyMethodDef functions[] = {
      {"memory_snapshot", snapshot, METH_VARARGS},         {"memory_difference", difference, METH_VARARGS},
      {"format_memory_delta", format_delta, METH_VARARGS}, {"format_memory_change", format_change, METH_VARARGS},
      {"begin_region", begin_region, METH_VARARGS},        {"end_region", end_region, METH_O},
      {"hold_regions", before_fork, METH_NOARGS},          {"resume_regions_soon", after_fork, METH_NOARGS},
      {"report_pool", report_pool, METH_VARARGS},          {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
