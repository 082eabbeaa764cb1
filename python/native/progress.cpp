// The per-event part of hooks/hangs: it limits the rate of advances, and sends them and the loops that they lie in.
#include "progress.hpp"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "waits.hpp"

namespace stallwatch::native {
namespace {

PyObject* find_loops = nullptr;  // It takes an Advance.

// The first few advances of a kind all pass, so that a brief loop is seen. After that one passes in each period.
class RateLimit {
 public:
  bool allows(Nanos now) {
    constexpr Nanos kPeriod = 50 * kMillisecond;
    constexpr Nanos kBurst = 8;
    if (now < due_ - (kBurst * kPeriod)) return false;
    due_ = std::max(due_, now) + kPeriod;
    return true;
  }

 private:
  Nanos due_ = 0;
};

constinit thread_local std::array<RateLimit, kAdvances> limits;
constinit thread_local bool is_finding_loops = false;

int raise_again(void* exception) {
  const Reference error(static_cast<PyObject*>(exception));
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
  return -1;
}

// A signal handler or another thread of the job's has raised inside our callback, and our caller cannot fail.
void raise_at_next_instruction() {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  // A pending call runs on the main thread, and only there do signal handlers run.
  if (error != nullptr && syscall(SYS_gettid) == getpid()) {
    Py_AddPendingCall(raise_again, std::exchange(error, nullptr));
  } else {
    PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), type);
  }
  for (PyObject* each : {type, error, traceback}) Py_XDECREF(each);
}

PyObject* watch_progress(PyObject*, PyObject* callback) {
  find_loops = Py_NewRef(callback);
  watches_progress = true;
  return none();
}

PyObject* is_watching_progress(PyObject*, PyObject*) { return PyBool_FromLong(watches_progress ? 1 : 0); }

PyObject* advance(PyObject*, PyObject* args) {
  unsigned char what = 0;
  PyObject* name = nullptr;
  if (PyArg_ParseTuple(args, "b|U", &what, &name) == 0) return nullptr;
  if (name != nullptr) {
    stallwatch_hook_emit(Kind::advance, intern(name), what);
  } else if (what < kAdvances) {
    note_advance(static_cast<Advance>(what));
  }
  return none();
}

PyObject* pool_item_finished(PyObject*, PyObject* const*, Py_ssize_t) {
  note_advance(Advance::pool_item);
  return none();
}

// Takes (bar, n=1). A loop that waits may call update(0) to keep the bar's clock going.
PyObject* bar_updated(PyObject*, PyObject* args, PyObject* keywords) {
  PyObject* by = PyTuple_Size(args) > 1 ? PyTuple_GetItem(args, 1) : nullptr;
  if (by == nullptr && keywords != nullptr) by = PyDict_GetItemString(keywords, "n");
  const bool is_number = by != nullptr && (PyLong_CheckExact(by) || PyFloat_CheckExact(by));
  if (!is_number || PyObject_IsTrue(by) == 1) note_advance(Advance::step);
  return none();
}

std::uint64_t address_of_code(PyObject* frame) {
  PyObject* code = PyObject_GetAttrString(frame, "f_code");
  Py_XDECREF(code);  // The frame keeps it alive.
  return reinterpret_cast<std::uintptr_t>(code);
}

PyObject* declare_loop(PyObject*, PyObject* args) {
  PyObject* frame = nullptr;
  LoopRecord loop;
  if (PyArg_ParseTuple(args, "Oiiiiii", &frame, &loop.begin, &loop.end, &loop.fetch_begin, &loop.fetch_end, &loop.size,
                       &loop.line) == 0) {
    return nullptr;
  }
  loop.code = address_of_code(frame);
  for (Reference caller(PyObject_GetAttrString(frame, "f_back")); caller && caller.get() != Py_None;
       caller.reset(PyObject_GetAttrString(caller.get(), "f_back"))) {
    loop.callers = add_caller(loop.callers, address_of_code(caller.get()),
                              PyFrame_GetLineNumber(reinterpret_cast<PyFrameObject*>(caller.get())));
  }
  if (PyErr_Occurred() != nullptr) return nullptr;
  send_record(loop);
  return none();
}

// Returns None before Python 3.12. There the only way is f_locals, whose copy would keep the frame's tensors alive.
PyObject* variable_id(PyObject*, PyObject* args) {
  static const auto get_variable =
      reinterpret_cast<PyObject* (*)(PyObject*, PyObject*)>(dlsym(RTLD_DEFAULT, "PyFrame_GetVar"));
  PyObject* frame = nullptr;
  PyObject* name = nullptr;
  if (PyArg_ParseTuple(args, "OU", &frame, &name) == 0) return nullptr;
  const Reference value(get_variable != nullptr ? get_variable(frame, name) : nullptr);
  PyErr_Clear();
  return value ? PyLong_FromVoidPtr(value.get()) : none();
}

}  // namespace

void send_advance(Advance what) {
  const bool is_a_librarys = this_thread.muted && (what == Advance::queue || what == Advance::mark);
  if (is_a_librarys || !limits[static_cast<std::size_t>(what)].allows(hook_time())) return;
  stallwatch_hook_emit(Kind::advance, kNoName, static_cast<std::uint32_t>(what));
  if (what == Advance::pool_item || what == Advance::layer_call || std::exchange(is_finding_loops, true)) return;
  const KeepException keep;
  if (!Reference(PyObject_CallFunction(find_loops, "i", static_cast<int>(what)))) raise_at_next_instruction();
  is_finding_loops = false;
}

bool add_progress(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_progress", watch_progress, METH_O},
                                    {"watches_progress", is_watching_progress, METH_NOARGS},
                                    {"advance", advance, METH_VARARGS},
                                    {"pool_item_finished", method(pool_item_finished), METH_FASTCALL},
                                    {"bar_updated", method(bar_updated), METH_VARARGS | METH_KEYWORDS},
                                    {"declare_loop", declare_loop, METH_VARARGS},
                                    {"variable_id", variable_id, METH_VARARGS},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
