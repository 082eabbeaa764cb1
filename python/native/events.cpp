// The probe's plain functions.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "events/model.hpp"
#include "progress.hpp"
#include "training.hpp"
#include "waits.hpp"

namespace stallwatch::native {

stallwatch_name intern(PyObject* text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (bytes == nullptr) PyErr_Clear();
  return stallwatch_intern(bytes, static_cast<std::size_t>(size));
}

namespace {

std::uint64_t gil_address = 0;
std::uint64_t python_code = 0;

void emit_address(Kind kind, std::uint64_t address) {
  stallwatch_hook_emit(kind, static_cast<std::uint32_t>(address), static_cast<std::uint32_t>(address >> 32));
}

// Lets the recorder read this thread's stack, and tell whether it holds the GIL.
void announce_thread() {
  this_thread.is_pythons = true;
  emit_address(Kind::python_thread, reinterpret_cast<std::uintptr_t>(PyThreadState_Get()));
}

PyObject* describe_python(PyObject*, PyObject* args) {
  unsigned char minor_version = 0;
  PyObject* code_type = nullptr;
  if (PyArg_ParseTuple(args, "bO", &minor_version, &code_type) == 0) return nullptr;
  python_code = reinterpret_cast<std::uintptr_t>(code_type) | (std::uint64_t{minor_version} << 56);
  return none();
}

// The lock's place differs between versions, but not its first fields, and we know them while we hold it.
PyObject* find_gil(PyObject*, PyObject* args) {
  unsigned long long interval_us = 0;
  if (PyArg_ParseTuple(args, "K", &interval_us) == 0) return nullptr;
  void* runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
  Dl_info info{};
  void* symbol = nullptr;
  if (runtime == nullptr || dladdr1(runtime, &info, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr)
    return PyBool_FromLong(0);
  const std::span words(static_cast<const std::uint64_t*>(runtime),
                        static_cast<const ElfW(Sym)*>(symbol)->st_size / sizeof(std::uint64_t));
  const auto holder = reinterpret_cast<std::uintptr_t>(PyThreadState_Get());
  for (std::size_t i = 0; i + 2 < words.size() && gil_address == 0; ++i) {
    if (words[i] == interval_us && words[i + 1] == holder && static_cast<std::uint32_t>(words[i + 2]) == 1) {
      gil_address = reinterpret_cast<std::uintptr_t>(&words[i]);
    }
  }
  return PyBool_FromLong(gil_address != 0 ? 1 : 0);
}

bool is_a_fork() {
  static pid_t announced = 0;
  const pid_t before = std::exchange(announced, getpid());
  return before != 0 && before != announced;
}

PyObject* announce_process(PyObject*, PyObject*) {
  this_thread = {.muted = this_thread.muted};
  if (is_a_fork() && is_loop_thread()) stallwatch_assist(stallwatch_intern("trainer", 7));  // It is no second trainer.
  emit_address(Kind::gil, gil_address);
  emit_address(Kind::python_code, python_code);
  announce_thread();
  return none();
}

PyObject* program(PyObject*, PyObject* script) {
  stallwatch_hook_emit(Kind::program, intern(script), 0);
  return none();
}

void leave_stage() {
  this_thread.moves.flush();
  this_thread.task_stage = nullptr;
}

void flush() noexcept {
  this_thread.moves.flush();
  stallwatch_hook_flush();
}

// This flushes the thread that ends the process, and runs before the probe's own destructor.
[[gnu::destructor]] void flush_at_exit() { this_thread.moves.flush(); }

PyObject* stage(PyObject*, PyObject* args) {
  PyObject* name = nullptr;
  int is_daemon = 0;
  if (PyArg_ParseTuple(args, "U|p", &name, &is_daemon) == 0) return nullptr;
  leave_stage();
  this_thread.muted = false;
  (is_daemon != 0 ? stallwatch_hook_background_stage : stallwatch_stage)(intern(name));
  announce_thread();
  return none();
}

PyObject* assist(PyObject*, PyObject* args) {
  PyObject* name = nullptr;
  int muted = 0;
  PyObject* stage_if_it_works = Py_None;
  if (PyArg_ParseTuple(args, "Op|O", &name, &muted, &stage_if_it_works) == 0) return nullptr;
  this_thread.stage_if_it_works = stage_if_it_works == Py_None ? kNoName : intern(stage_if_it_works);
  leave_stage();
  this_thread.muted = muted != 0;
  stallwatch_assist(name == Py_None ? 0 : intern(name));
  announce_thread();
  return none();
}

PyObject* pool_thread(PyObject*, PyObject* args) {
  PyObject* call = nullptr;
  unsigned int tid = 0;
  if (PyArg_ParseTuple(args, "UI", &call, &tid) == 0) return nullptr;
  stallwatch_hook_emit(Kind::pool_thread, intern(call), tid);
  return none();
}

PyObject* model_key_of(PyObject*, PyObject* args) {
  const char* path = nullptr;
  const char* variant = nullptr;
  if (PyArg_ParseTuple(args, "ys", &path, &variant) == 0) return nullptr;
  const std::string key = model_key(path, variant);
  return PyUnicode_DecodeUTF8(key.data(), std::ssize(key), "ignore");
}

PyObject* describe_session(PyObject*, PyObject* args) {
  PyObject* key = nullptr;
  PyObject* requested = nullptr;
  PyObject* in_use = nullptr;
  long long load_ns = 0;
  int pool_threads = 0;
  if (PyArg_ParseTuple(args, "UUULi", &key, &requested, &in_use, &load_ns, &pool_threads) == 0) return nullptr;
  send_record(ModelRecord{.load_ns = load_ns,
                          .model = intern(key),
                          .requested = intern(requested),
                          .in_use = intern(in_use),
                          .pool_threads = pool_threads});
  return none();
}

PyObject* timing(PyObject*, PyObject* args) {
  PyObject* name = nullptr;
  long long nanoseconds = 0;
  if (PyArg_ParseTuple(args, "UL", &name, &nanoseconds) == 0) return nullptr;
  stallwatch_hook_emit(Kind::timing, intern(name), clamp_count(nanoseconds / kMicrosecond));
  return none();
}

// Takes a Kind of events/workloads.hpp, and then its record's fields as whole numbers or names.
PyObject* send_fields(PyObject*, PyObject* const* args, Py_ssize_t count) {
  std::array<std::uint32_t, 16> fields{};
  if (count < 1 || count > std::ssize(fields) + 1) return PyErr_Format(PyExc_TypeError, "a record has 1 to 16 fields");
  std::ranges::transform(std::span(args + 1, args + count), fields.begin(),
                         [](PyObject* field) { return PyUnicode_Check(field) ? intern(field) : count_in(field); });
  stallwatch_hook_record(static_cast<Kind>(count_in(args[0])), fields.data(), sizeof fields);
  return none();
}

// It returns whether a wait has begun, and so must be ended.
PyObject* begin_wait_for_results(PyObject*, PyObject*) {
  return PyBool_FromLong(begin_wait({.reason = STALLWATCH_WAIT_FUTURE}) ? 1 : 0);
}

void end_own_wait() noexcept { end_wait(); }

PyObject* end_call_of_model(PyObject*, PyObject* name) {
  stallwatch_call_end(intern(name));
  note_advance(Advance::model_call);
  return none();
}

PyObject* serves(PyObject*, PyObject*) {
  stallwatch_hook_emit(Kind::serves, 0, 0);
  return none();
}

PyObject* metric(PyObject*, PyObject* args) {
  PyObject* name = nullptr;
  double value = 0;
  long long step = 0;
  if (PyArg_ParseTuple(args, "UdL", &name, &value, &step) == 0) return nullptr;
  stallwatch_metric(intern(name), value, step);
  const char* text = watches_progress ? PyUnicode_AsUTF8AndSize(name, nullptr) : nullptr;
  PyErr_Clear();
  if (text != nullptr && !std::string_view(text).starts_with("auto/")) note_advance(Advance::mark);
  return none();
}

PyObject* step(PyObject*, PyObject* args) {
  long long items = 0;
  if (PyArg_ParseTuple(args, "L", &items) == 0) return nullptr;
  // The optimizer has counted it.
  if (!is_loop_thread() || !tracker.phases().has_started()) stallwatch_step(clamp_count(items));
  note_advance(Advance::step);
  return none();
}

PyObject* note(PyObject*, PyObject* args) {
  unsigned char kind = 0;
  const char* text = nullptr;
  Py_ssize_t size = 0;
  if (PyArg_ParseTuple(args, "by#", &kind, &text, &size) == 0) return nullptr;
  stallwatch_hook_note(static_cast<NoteKind>(kind), text, static_cast<std::size_t>(size));
  return none();
}

PyObject* add_cost(PyObject*, PyObject* args) {
  long long spent_ns = 0;
  if (PyArg_ParseTuple(args, "L", &spent_ns) == 0) return nullptr;
  stallwatch_hook_cost(spent_ns);
  return none();
}

PyObject* pause(PyObject*, PyObject* paused) {
  stallwatch_hook_pause(paused == Py_True);
  return none();
}

// No mock of the job's can replace or count this clock.
PyObject* now(PyObject*, PyObject*) { return PyLong_FromLongLong(monotonic_now()); }

PyObject* attach(PyObject*, PyObject*) { return PyBool_FromLong(stallwatch_hook_attach() ? 1 : 0); }
PyObject* recording(PyObject*, PyObject*) { return PyBool_FromLong(stallwatch_recording()); }
PyObject* is_heard(PyObject*, PyObject*) { return PyBool_FromLong(this_thread.is_heard() ? 1 : 0); }

template <void (*Function)() noexcept>
PyObject* with_nothing(PyObject*, PyObject*) {
  Function();
  return none();
}

template <void (*Function)(stallwatch_name) noexcept>
PyObject* with_name(PyObject*, PyObject* name) {
  Function(intern(name));
  return none();
}

}  // namespace

bool add_events(PyObject* module) {
  static PyMethodDef functions[] = {{"recording", recording, METH_NOARGS},
                                    {"is_heard", is_heard, METH_NOARGS},
                                    {"pause", pause, METH_O},
                                    {"attach", attach, METH_NOARGS},
                                    {"span_begin", with_name<stallwatch_span_begin>, METH_O},
                                    {"span_end", with_name<stallwatch_span_end>, METH_O},
                                    {"find_gil", find_gil, METH_VARARGS},
                                    {"describe_python", describe_python, METH_VARARGS},
                                    {"announce_process", announce_process, METH_NOARGS},
                                    {"program", program, METH_O},
                                    {"stage", stage, METH_VARARGS},
                                    {"assist", assist, METH_VARARGS},
                                    {"now", now, METH_NOARGS},
                                    {"call_begin", with_name<stallwatch_call_begin>, METH_O},
                                    {"call_end", end_call_of_model, METH_O},
                                    {"pool_thread", pool_thread, METH_VARARGS},
                                    {"model_key", model_key_of, METH_VARARGS},
                                    {"describe_session", describe_session, METH_VARARGS},
                                    {"timing", timing, METH_VARARGS},
                                    {"send_fields", method(send_fields), METH_FASTCALL},
                                    {"begin_wait_for_results", begin_wait_for_results, METH_NOARGS},
                                    {"end_wait", with_nothing<end_own_wait>, METH_NOARGS},
                                    {"serves", serves, METH_NOARGS},
                                    {"metric", metric, METH_VARARGS},
                                    {"step", step, METH_VARARGS},
                                    {"note", note, METH_VARARGS},
                                    {"add_cost", add_cost, METH_VARARGS},
                                    {"flush", with_nothing<flush>, METH_NOARGS},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
