// Follows the puts and gets of every queue between threads or processes: those of `queue`, of `multiprocessing` and of
// its managers. Python is asked only about a queue's first put and first get.
#include "builtin_patch.hpp"
#include "channel.hpp"
#include "containers.hpp"
#include "function_patch.hpp"
#include "progress.hpp"
#include "queue_use.hpp"
#include "side_table.hpp"
#include "waits.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

struct Queue {
  QueueUse use;
  Reference channel;  // It is set by the time that the queue counts.

  [[nodiscard]] stallwatch_channel* counted() const { return use.counts() ? channel_in(channel.get()) : nullptr; }
};

struct QueueKind {
  PyObject* describe = nullptr;  // This guard maps a queue to its caller's Owner, its capacity and its shared key.
  std::uint32_t (*depth_of)(PyObject* queue) = [](PyObject*) { return STALLWATCH_UNKNOWN_DEPTH; };
};

auto& queues = SideTable<Queue>::make();
PyMethodDef simple_queue_size;
PyObject* items_name = nullptr;
PyTypeObject* log_record_type = nullptr;
PyInterpreterState* main_interpreter = nullptr;

std::uint32_t depth_of_simple_queue(PyObject* queue) {
  const Reference size(simple_queue_size.ml_meth(queue, nullptr));
  if (!size) PyErr_Clear();
  return size ? count_in(size.get()) : STALLWATCH_UNKNOWN_DEPTH;
}

QueueKind thread_queues{.depth_of = [](PyObject* queue) { return length_of_attribute(queue, items_name); }};
QueueKind simple_queues{.depth_of = depth_of_simple_queue};
QueueKind process_queues;
QueueKind managed_queues;

stallwatch_wait reason_for(bool is_put) { return is_put ? STALLWATCH_WAIT_PUT : STALLWATCH_WAIT_GET; }

// Returns false with an exception that belongs to the job.
[[gnu::noinline]] bool ask_about_caller(const QueueKind& kind, PyObject* object, Queue& queue, bool is_put) {
  const Reference answer = ask(kind.describe, positional({object}));
  if (!answer || answer.get() == Py_None) return answer != nullptr;
  unsigned char owner = 0;
  long long capacity = 0;
  unsigned long long shared_key = 0;
  if (PyArg_ParseTuple(answer.get(), "bLK", &owner, &capacity, &shared_key) == 0) return false;
  if (!queue.channel) queue.channel.reset(reinterpret_cast<PyObject*>(new_channel(0, capacity, shared_key)));
  if (queue.channel) queue.use.called_by(is_put, static_cast<Owner>(owner));
  return queue.channel != nullptr;
}

std::uint32_t thread_number() {
  static std::uint32_t threads = 0;
  ThreadState& thread = this_thread;
  return thread.number != 0 ? thread.number : thread.number = ++threads;
}

void report_move(const QueueKind& kind, PyObject* object, Queue& queue, bool is_put, PyObject* item) {
  if (queue.use.is_private()) return;
  if (item != nullptr && log_record_type != nullptr && PyType_IsSubtype(Py_TYPE(item), log_record_type) != 0) {
    queue.use.move_log_record();
    return;
  }
  ThreadState& thread = this_thread;
  const std::uint32_t items = queue.use.move(is_put, thread_number(), thread.muted);
  if (items == 0) return;
  if (thread.muted) {
    thread.muted = false;
    stallwatch_hook_background_stage(std::exchange(thread.stage_if_it_works, kNoName));
  }
  thread.moves.add(queue.counted(), is_put, items, kind.depth_of(object), hook_time());
  note_advance(Advance::queue);
}

// `item` is that of a put, if it is known. The hooks on locks and pipes record any wait inside, under this label.
PyObject* follow(const QueueKind& kind, PyObject* object, bool is_put, PyObject* item, const auto& proceed) {
  ThreadState& thread = this_thread;
  const bool matters = object != nullptr && stallwatch_recording() != 0 && (!thread.muted || thread.stage_if_it_works);
  Queue* queue = matters ? queues.find_or_add(object) : nullptr;
  if (queue == nullptr) return proceed();
  if (queue->use.needs_caller(is_put) && !ask_about_caller(kind, object, *queue, is_put)) return nullptr;

  const bool labelled = put_label(reason_for(is_put), queue->counted());
  PyObject* result = proceed();
  if (labelled) thread.label.reset();
  if (result != nullptr) {
    report_move(kind, object, *queue, is_put, is_put ? item : result);
  } else if (queue->use.counts() && !thread.muted) {
    thread.moves.flush();
    stallwatch_miss(reason_for(is_put), queue->counted());
  }
  return result;
}

template <bool IsPut>
[[gnu::hot]] PyObject* on_move(const FunctionCall& call) {
  return follow(*static_cast<const QueueKind*>(call.patch.context), call.arguments.at(0), IsPut, call.arguments.at(1),
                [&] { return call.proceed(); });
}

// Hooks full() and empty(). A true answer is a put or a get that would have had to wait.
template <bool IsPut>
PyObject* on_poll(const FunctionCall& call) {
  PyObject* object = call.arguments.at(0);
  Queue* queue = object != nullptr && this_thread.is_heard() ? queues.find_or_add(object) : nullptr;
  const auto& kind = *static_cast<const QueueKind*>(call.patch.context);
  if (queue != nullptr && queue->use.needs_caller(IsPut) && !ask_about_caller(kind, object, *queue, IsPut))
    return nullptr;
  PyObject* answer = call.proceed();
  if (answer == Py_True && queue != nullptr && queue->use.counts())
    stallwatch_miss(reason_for(IsPut), queue->counted());
  return answer;
}

// Hooks a proxy's _callmethod(name, args).
PyObject* on_remote_call(const FunctionCall& call) {
  PyObject* name = call.arguments.at(1);
  const auto is = [&](const char* text) {
    return name != nullptr && PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, text) == 0;
  };
  const bool is_put = is("put") || is("put_nowait");
  if (!is_put && !is("get") && !is("get_nowait")) return call.proceed();
  return follow(managed_queues, call.arguments.at(0), is_put, item_at(call.arguments.at(2), 0),
                [&] { return call.proceed(); });
}

[[gnu::hot]] PyObject* on_simple_put(const BuiltinCall& call) {
  if (PyInterpreterState_Get() != main_interpreter) return call.proceed();
  return follow(simple_queues, call.self, true, call.first_argument(), [&] { return call.proceed(); });
}

// It has a lock of its own, which no hook sees.
template <bool CanBlock>
[[gnu::hot]] PyObject* on_simple_get(const BuiltinCall& call) {
  if (PyInterpreterState_Get() != main_interpreter) return call.proceed();
  return follow(simple_queues, call.self, false, nullptr, [&] {
    const bool waits = CanBlock && depth_of_simple_queue(call.self) == 0 && call.may_block() &&
                       begin_wait({.reason = STALLWATCH_WAIT_GET});
    PyObject* item = call.proceed();
    if (waits) end_wait(item == nullptr);
    return item;
  });
}

// Hooks those of the four methods that are named.
template <QueueKind& Kind>
PyObject* watch_queue(PyObject*, PyObject* args) {
  static constexpr std::pair<const char*, FunctionHook> kHooks[] = {
      {"put", on_move<true>}, {"get", on_move<false>}, {"full", on_poll<true>}, {"empty", on_poll<false>}};
  PyObject* type = nullptr;
  PyObject* names = nullptr;
  if (PyArg_ParseTuple(args, "OOO", &type, &names, &Kind.describe) == 0) return nullptr;
  Py_INCREF(Kind.describe);
  for (const auto& [name, hook] : kHooks) {
    const Reference text(PyUnicode_FromString(name));
    const int is_named = text ? PySequence_Contains(names, text.get()) : -1;
    if (is_named < 0 || (is_named == 1 && !patch_method(type, name, hook, &Kind))) return nullptr;
  }
  return none();
}

PyObject* watch_simple_queue(PyObject*, PyObject* args) {
  PyObject* type = nullptr;
  if (PyArg_ParseTuple(args, "OO", &type, &simple_queues.describe) == 0) return nullptr;
  Py_INCREF(simple_queues.describe);
  simple_queue_size = find_builtin(type, "qsize");
  const bool patched = simple_queue_size.ml_flags == METH_NOARGS && patch_builtin(type, "put", on_simple_put) &&
                       patch_builtin(type, "put_nowait", on_simple_put) &&
                       patch_builtin(type, "get", on_simple_get<true>) &&
                       patch_builtin(type, "get_nowait", on_simple_get<false>);
  return patched ? none() : PyErr_Format(PyExc_TypeError, "%R is not built as expected", type);
}

PyObject* watch_proxies(PyObject*, PyObject* args) {
  PyObject* type = nullptr;
  if (PyArg_ParseTuple(args, "OO", &type, &managed_queues.describe) == 0) return nullptr;
  Py_INCREF(managed_queues.describe);
  return patch_method(type, "_callmethod", on_remote_call) ? none() : nullptr;
}

PyObject* ignore_log_records(PyObject*, PyObject* type) {
  if (!PyType_Check(type)) return PyErr_Format(PyExc_TypeError, "%R is no class", type);
  log_record_type = reinterpret_cast<PyTypeObject*>(Py_NewRef(type));
  return none();
}

template <void (QueueUse::*Change)()>
PyObject* change_use(PyObject*, PyObject* object) {
  if (Queue* queue = queues.find_or_add(object)) (queue->use.*Change)();
  return none();
}

}  // namespace

bool add_queues(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_thread_queue", watch_queue<thread_queues>, METH_VARARGS},
                                    {"watch_process_queue", watch_queue<process_queues>, METH_VARARGS},
                                    {"watch_simple_queue", watch_simple_queue, METH_VARARGS},
                                    {"watch_proxies", watch_proxies, METH_VARARGS},
                                    {"ignore_log_records", ignore_log_records, METH_O},
                                    {"ignore_queue", change_use<&QueueUse::make_private>, METH_O},
                                    {"share_queue", change_use<&QueueUse::share>, METH_O},
                                    {}};
  main_interpreter = PyInterpreterState_Get();
  items_name = PyUnicode_InternFromString("queue");
  return items_name != nullptr && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
