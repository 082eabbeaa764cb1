// The work for each task of an executor or a pool. These are callbacks of wrappers, which hooks/futures.py, pools.py
// and tasks.py put in place. Python is asked once for each function, about the stage that it stands for.
#include "channel.hpp"
#include "containers.hpp"
#include "enums.hpp"
#include "function_patch.hpp"
#include "side_table.hpp"
#include "waits.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

// The way of one function's items through the pools of one process. hooks/tasks.py keeps what it points to alive.
struct Lane {
  PyObject* stage = nullptr;  // It is null for work that is not the job's.
  stallwatch_name name = kNoName;
  stallwatch_channel* tasks = nullptr;
  stallwatch_channel* results = nullptr;
};

struct Task {
  Lane lane;
  std::uint32_t items = 1;
  bool is_chunk = false;
};

// Functions that share their code, as the lambdas of one line do, share a lane if these agree too.
struct Variant {
  const void* qualified_name = nullptr;
  const void* class_of_self = nullptr;
  long owner = -1;

  bool operator==(const Variant&) const = default;
};

struct KnownFunction {
  Variant variant;
  Reference qualified_name;  // It is held so that its address is not used again.
  Runner runner = Runner::none;
  Lane lane;
};

auto& known_functions = SideTable<KnownFunction>::make();
auto& uncollected = SideTable<Task>::make();  // Its keys are futures and pools' results.

PyObject* classify = nullptr;  // It maps (function, owner) to a Runner, None, or a stage and its two Channels.
PyObject* current = nullptr;   // It is stages.current.
PyTypeObject* partial_type = nullptr;
PyTypeObject* bound_method_type = nullptr;
long this_process = 0;

struct PoolThread {
  long owner = 0;  // In a worker, it is the process that hands out the tasks.
  Task running;
  long long job = -1;  // In a pool's task handler, it is the latest task's job.
  const PyObject* result_of_job = nullptr;
};
constinit thread_local PoolThread pool_thread;

struct PoolNames {
  PyObject* args = PyUnicode_InternFromString("args");
  PyObject* code = PyUnicode_InternFromString("__code__");
  PyObject* fn = PyUnicode_InternFromString("fn");
  PyObject* func = PyUnicode_InternFromString("func");
  PyObject* function = PyUnicode_InternFromString("__func__");
  PyObject* future = PyUnicode_InternFromString("future");
  PyObject* qualname = PyUnicode_InternFromString("__qualname__");
  PyObject* self = PyUnicode_InternFromString("__self__");
  PyObject* stage = PyUnicode_InternFromString("stage");
  PyObject* state = PyUnicode_InternFromString("_state");
};

const PoolNames& pool_names() {
  static const PoolNames interned;
  return interned;
}

// Returns false with an exception set.
bool look_up(PyObject* function, long owner, Runner& runner, Lane& lane) {
  Variant variant{.owner = owner};
  Reference key(Py_NewRef(function));
  Reference qualified_name;
  if (Py_TYPE(function) == bound_method_type) {
    variant.class_of_self = Py_TYPE(plain_attribute(function, pool_names().self).get());
    key = plain_attribute(function, pool_names().function);
  }
  if (is_python_function(key.get())) {
    qualified_name = plain_attribute(key.get(), pool_names().qualname);
    variant.qualified_name = qualified_name.get();
    key = plain_attribute(key.get(), pool_names().code);
  }
  KnownFunction only_now;
  KnownFunction* kept = known_functions.find_or_add(key.get());
  KnownFunction& known = kept != nullptr ? *kept : only_now;
  if (known.variant != variant) {
    const Reference answer(PyObject_CallFunction(classify, "Ol", function, owner));
    if (!answer) return false;
    known = {variant, std::move(qualified_name), static_cast<Runner>(count_in(answer.get())), {}};
    if (PyObject* stage = item_at(answer.get(), 0))
      known.lane = {stage, intern(stage), channel_in(item_at(answer.get(), 1)), channel_in(item_at(answer.get(), 2))};
  }
  runner = known.runner;
  lane = known.lane;
  return true;
}

// Finds the job's function inside partials and the standard library's runners. False with an exception.
bool find_task(PyObject* outermost, PyObject* args, long owner, Task& task) {
  Reference function(outermost != nullptr ? Py_NewRef(outermost) : nullptr);
  Reference bound;  // It holds the arguments of the partial around the function.
  while (function) {
    if (Py_TYPE(function.get()) == partial_type) {
      bound = plain_attribute(function.get(), pool_names().args);
      function = plain_attribute(function.get(), pool_names().func);
      continue;
    }
    Runner runner = Runner::none;
    if (!look_up(function.get(), owner, runner, task.lane)) return false;
    if (runner == Runner::none) break;
    PyObject* inner = item_at(bound ? bound.get() : args, 0);
    if (runner != Runner::in_context) {
      PyObject* chunk = runner == Runner::of_pool_chunk ? item_at(inner, 1) : item_at(args, 0);
      task.is_chunk = length_of(chunk) != STALLWATCH_UNKNOWN_DEPTH;
      task.items = task.is_chunk ? length_of(chunk) : 1;
    }
    if (runner == Runner::of_pool_chunk) inner = item_at(inner, 0);
    function.reset(inner != nullptr ? Py_NewRef(inner) : nullptr);
    if (!bound) args = nullptr;
    bound.reset();
  }
  return true;
}

// This serves an event that reports items but no depth.
void move_items(decltype(stallwatch_put) move, stallwatch_channel* channel, std::uint32_t items) {
  move(channel, items, STALLWATCH_UNKNOWN_DEPTH);
}

PyObject* begin_task(const Task& task) {
  if (task.lane.stage == nullptr) return none();
  const bool is_another_stage = std::exchange(this_thread.task_stage, task.lane.stage) != task.lane.stage;
  if (is_another_stage && PyObject_SetAttr(current, pool_names().stage, task.lane.stage) != 0) return nullptr;
  pool_thread.running = task;
  stallwatch_task_begin(task.lane.name, task.items);
  move_items(stallwatch_get, task.lane.tasks, task.items);
  return Py_NewRef(Py_True);
}

// It takes any arguments, and does nothing if no task is running.
PyObject* end_task(PyObject*, PyObject* const*, Py_ssize_t, PyObject*) {
  if (const Task task = std::exchange(pool_thread.running, {}); task.lane.stage != nullptr) {
    this_thread.moves.flush();
    move_items(stallwatch_put, task.lane.results, task.items);
    stallwatch_task_end();
  }
  return none();
}

bool is_in_state(PyObject* future, const char* state) {
  const Reference value = plain_attribute(future, pool_names().state);
  return value && PyUnicode_Check(value.get()) && PyUnicode_CompareWithASCIIString(value.get(), state) == 0;
}

// Runs before _WorkItem.__init__(item, future, function, args, keywords). From Python 3.14 a thread's has one tuple for
// those.
PyObject* submit_task(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject*) {
  if (count < 3) return none();
  Task task;
  if (!find_task(count > 3 ? values[2] : item_at(values[2], 0), count > 3 ? values[3] : item_at(values[2], 1),
                 this_process, task)) {
    return nullptr;
  }
  if (Task* owed = task.lane.stage != nullptr ? uncollected.find_or_add(values[1]) : nullptr) {
    *owed = task;
    move_items(stallwatch_put, task.lane.tasks, task.items);
  }
  return none();
}

// Runs before a thread's _WorkItem.run(item).
PyObject* run_task(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject*) {
  const Reference future = plain_attribute(count > 0 ? values[0] : nullptr, pool_names().future);
  const Task* task = uncollected.find(future.get());
  if (task == nullptr) return none();
  if (!is_in_state(future.get(), "CANCELLED")) return begin_task(*task);
  move_items(stallwatch_get, task->lane.tasks, task->items);
  return none();
}

// After Future.result or ApplyResult.get: (owner, result, error).
PyObject* collect_all(PyObject*, PyObject* const* values, Py_ssize_t) {
  const Task* task = uncollected.find(values[0]);
  if (task == nullptr) return none();
  if (values[2] != Py_None && !is_in_state(values[0], "FINISHED")) {
    // A pool's result has no state, and keeps the error that its task raised.
    const Reference failure(PyObject_GetAttrString(values[0], "_value"));
    PyErr_Clear();
    if (failure.get() != values[2]) return none();
  }
  move_items(stallwatch_get, task->lane.results, task->items);
  uncollected.erase(values[0]);
  return none();
}

// After IMapIterator.next: (iterator, value, error).
PyObject* collect_next(PyObject*, PyObject* const* values, Py_ssize_t) {
  if (const Task* task = values[2] == Py_None ? uncollected.find(values[0]) : nullptr) {
    const bool is_chunk = task->is_chunk && PyList_CheckExact(values[1]);
    move_items(stallwatch_get, task->lane.results, is_chunk ? length_of(values[1]) : 1);
  }
  return none();
}

// Runs before a pool's handler sends a task: (find_result, (job, index, function, args, keywords)). The first is asked
// once for each job.
PyObject* send_task(PyObject*, PyObject* const* values, Py_ssize_t count, PyObject*) {
  PyObject* job = count == 2 ? item_at(values[1], 0) : nullptr;
  if (job == nullptr || !PyLong_CheckExact(job)) return none();
  Task task;
  if (!find_task(item_at(values[1], 2), item_at(values[1], 3), this_process, task)) return nullptr;
  if (task.lane.stage == nullptr) return none();
  PoolThread& thread = pool_thread;
  if (const long long number = PyLong_AsLongLong(job); std::exchange(thread.job, number) != number) {
    thread.result_of_job = nullptr;
    const Reference result(call_object(values[0], positional({job})));
    if (!result) return nullptr;
    if (Task* owed = result.get() != Py_None ? uncollected.find_or_add(result.get()) : nullptr) {
      *owed = {.lane = task.lane, .items = 0, .is_chunk = task.is_chunk};
      thread.result_of_job = result.get();
    }
  }
  if (Task* owed = uncollected.find(thread.result_of_job)) {
    owed->items += task.items;
    move_items(stallwatch_put, task.lane.tasks, task.items);
  }
  return none();
}

// After a worker's get: (token, task, error). A pool's task is a tuple, and an executor's has attributes.
PyObject* receive_task(PyObject*, PyObject* const* values, Py_ssize_t) {
  PyObject* given = values[1];
  if (given == Py_None) return none();
  const bool is_tuple = PyTuple_Check(given);
  const Reference function = is_tuple ? nullptr : plain_attribute(given, pool_names().fn);
  const Reference args = is_tuple ? nullptr : plain_attribute(given, pool_names().args);
  Task task;
  const bool found = find_task(is_tuple ? item_at(given, 2) : function.get(), is_tuple ? item_at(given, 3) : args.get(),
                               pool_thread.owner, task);
  return found ? begin_task(task) : nullptr;
}

// Hooks mapstar((function, items)) and _process_chunk(function, items). The context gives what to call for each item.
PyObject* run_chunk(const FunctionCall& call) {
  PyObject* first = call.arguments.at(0);
  const bool is_pair = call.arguments.count() == 1;
  PyObject* items = is_pair ? item_at(first, 1) : call.arguments.at(1);
  if (items == nullptr || stallwatch_recording() == 0) return call.proceed();
  const Reference function =
      ask(static_cast<PyObject*>(call.patch.context), positional({is_pair ? item_at(first, 0) : first}));
  if (!function) return nullptr;
  if (function.get() == Py_None) return call.proceed();
  const Reference pair(PyTuple_Pack(2, function.get(), items));
  if (!pair) return nullptr;
  if (is_pair) return FunctionCall{call.patch, call.function, positional({pair.get()})}.proceed();
  return FunctionCall{call.patch, call.function, positional({function.get(), items})}.proceed();
}

PyObject* watch_chunks(PyObject*, PyObject* args) {
  PyObject* runner = nullptr;
  PyObject* follow_items = nullptr;
  if (PyArg_ParseTuple(args, "OO", &runner, &follow_items) == 0) return nullptr;
  return patch_python_function(runner, run_chunk, Py_NewRef(follow_items)) ? none() : nullptr;
}

PyObject* work_for(PyObject*, PyObject* owner) {
  pool_thread = {.owner = count_in(owner)};
  return none();
}

// It is called again in a forked child.
PyObject* watch_tasks(PyObject*, PyObject* args) {
  if (PyArg_ParseTuple(args, "OOO!O!l", &classify, &current, &PyType_Type, &partial_type, &PyType_Type,
                       &bound_method_type, &this_process) == 0) {
    return nullptr;
  }
  for (PyObject* kept : {classify, current}) Py_INCREF(kept);
  pool_thread = {};
  return none();
}

}  // namespace

bool add_pools(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_tasks", watch_tasks, METH_VARARGS},
                                    {"watch_chunks", watch_chunks, METH_VARARGS},
                                    {"work_for", work_for, METH_O},
                                    {"submit_task", method(submit_task), METH_FASTCALL | METH_KEYWORDS},
                                    {"run_task", method(run_task), METH_FASTCALL | METH_KEYWORDS},
                                    {"send_task", method(send_task), METH_FASTCALL | METH_KEYWORDS},
                                    {"receive_task", method(receive_task), METH_FASTCALL},
                                    {"end_task", method(end_task), METH_FASTCALL | METH_KEYWORDS},
                                    {"collect_all", method(collect_all), METH_FASTCALL},
                                    {"collect_next", method(collect_next), METH_FASTCALL},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
