// Records a wait whenever a lock, reentrant lock or semaphore is not free, and the holds during and after such a wait.
// A lock that nobody has waited for lately records nothing.
#include <atomic>

#include "builtin_patch.hpp"
#include "function_patch.hpp"
#include "side_table.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

PyMethodDef lock_is_taken;
PyMethodDef semaphore_is_taken;
PyMethodDef reentrant_acquire;
PyMethodDef reentrant_release;
PyObject* only_false = nullptr;
PyObject* current_request = nullptr;  // It is the `get` of a ContextVar.

// This is shared by the locks that hash to it.
struct Contention {
  std::atomic<int> waiters;  // It tells a release whether it wakes a thread.
  const PyObject* lock = nullptr;
  int holds_to_record = 0;
  bool is_shared = false;
};
std::array<Contention, 509> contentions;

Contention& contention_on(PyObject* lock) { return contentions[lock_id(lock) % contentions.size()]; }
std::atomic<int>& waiters_on(PyObject* lock) { return contention_on(lock).waiters; }

// The locks inside a queue, a future or a condition are theirs, and labelled.
bool is_the_jobs_own() { return !this_thread.label && !this_thread.waiting && !this_thread.muted; }

bool records_holds(PyObject* lock) {
  const Contention& contention = contention_on(lock);
  return contention.holds_to_record > 0 && contention.lock == lock && is_the_jobs_own();
}

PyObject* note_hold(PyObject* lock, PyObject* is_taken) {
  if (is_taken == Py_True && records_holds(lock)) stallwatch_hook_lock(Kind::hold, lock, contention_on(lock).is_shared);
  return is_taken;
}

// No Python runs here: a signal's exception would leave the lock held, and no `with` to release it.
void charge_the_request(Nanos began) {
  const Reference request(PyObject_CallFunctionObjArgs(current_request, Py_None, nullptr));
  const auto get = [&](const char* name) -> Nanos {
    const Reference value(PyObject_GetAttrString(request.get(), name));
    return value ? PyLong_AsLongLong(value.get()) : 0;
  };
  const auto set = [&](const char* name, Nanos time) {
    if (const Reference value{PyLong_FromLongLong(time)}) PyObject_SetAttrString(request.get(), name, value.get());
  };
  if (request && request.get() != Py_None) {
    const Nanos now = monotonic_now();
    set("locked_out_ns", get("locked_out_ns") + now - std::max(began, get("locked_out_until_ns")));
    set("locked_out_until_ns", now);
  }
  PyErr_Clear();
}

void start_recording_holds(PyObject* lock, bool is_shared) {
  Contention& contention = contention_on(lock);
  contention.lock = lock;
  contention.holds_to_record = STALLWATCH_HOLDS_AFTER_A_WAIT;
  contention.is_shared = is_shared;
}

PyObject* wait_for(const BuiltinCall& call, bool is_shared = false) {
  // The holder may take the lock again and again before this thread gets it, and those holds explain the wait.
  if (is_the_jobs_own()) start_recording_holds(call.self, is_shared);
  if (!begin_wait({.reason = STALLWATCH_WAIT_LOCK}, lock_id(call.self))) return call.proceed();
  // On a channel, the put or the get is the wake.
  const stallwatch_wait reason = this_thread.label.value_or(Label{}).reason;
  const int counts = reason > STALLWATCH_WAIT_PUT ? 1 : 0;
  const Nanos began = current_request != nullptr && reason == STALLWATCH_WAIT_LOCK ? monotonic_now() : 0;
  waiters_on(call.self) += counts;
  PyObject* result = call.proceed();
  waiters_on(call.self) -= counts;
  end_wait(result == Py_False);
  if (began != 0 && result != nullptr) charge_the_request(began);
  if (result == Py_True && is_the_jobs_own()) start_recording_holds(call.self, is_shared);
  return result;
}

// True and False outlive the reference.
bool is_true(PyObject* answer) {
  if (answer == nullptr) PyErr_Clear();
  Py_XDECREF(answer);
  return answer == Py_True;
}

template <const PyMethodDef& IsTaken>
PyObject* acquire(const BuiltinCall& call) {
  // A waiter that has just been given the lock marks it as taken only once it has the GIL again.
  const auto is_taken = [&] {
    const Contention& contention = contention_on(call.self);
    return is_true(IsTaken.ml_meth(call.self, nullptr)) ||
           (contention.lock == call.self && contention.waiters.load(std::memory_order_relaxed) > 0);
  };
  const bool must_wait = stallwatch_recording() != 0 && is_taken() && call.may_block();
  return note_hold(call.self, must_wait ? wait_for(call, &IsTaken == &semaphore_is_taken) : call.proceed());
}

bool try_reentrant(PyObject* lock) {
  PyObject* no = Py_False;
  BuiltinCall call{.original = reentrant_acquire, .self = lock, .words = {only_false}};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the count of arguments travels as a word
  if ((reentrant_acquire.ml_flags & METH_FASTCALL) != 0)
    call.words = {static_cast<void*>(&no), reinterpret_cast<void*>(1)};
  return is_true(call.proceed());
}

// It cannot be asked whether it is free, only tried.
PyObject* take_reentrant(const BuiltinCall& call) {
  if (stallwatch_recording() == 0 || !call.may_block()) return call.proceed();
  if (!try_reentrant(call.self)) return wait_for(call);
  if (!call.has_arguments()) return Py_NewRef(Py_True);
  is_true(reentrant_release.ml_meth(call.self, nullptr));  // The real call then checks the arguments.
  return call.proceed();
}

PyObject* acquire_reentrant(const BuiltinCall& call) { return note_hold(call.self, take_reentrant(call)); }

PyObject* release(const BuiltinCall& call) {
  if (records_holds(call.self)) {
    Contention& contention = contention_on(call.self);
    if (contention.waiters.load(std::memory_order_relaxed) == 0) --contention.holds_to_record;
    stallwatch_hook_lock(Kind::release, call.self, contention.is_shared);
  }
  if (waiters_on(call.self).load(std::memory_order_relaxed) > 0)
    stallwatch_hook_emit(Kind::wake, lock_id(call.self), 0);
  return call.proceed();
}

bool takes_nothing(const PyMethodDef& found) { return found.ml_name != nullptr && found.ml_flags == METH_NOARGS; }

PyObject* patch_all(PyObject* type, bool fits, BuiltinHook on_acquire) {
  bool patched = fits;
  for (const char* name : {"acquire", "acquire_lock", "__enter__"})
    patched = patched && patch_builtin(type, name, on_acquire);
  for (const char* name : {"release", "release_lock", "__exit__"})
    patched = patched && patch_builtin(type, name, release);
  return patched ? none() : PyErr_Format(PyExc_TypeError, "%R is not built as expected", type);
}

PyObject* watch_lock(PyObject*, PyObject* type) {
  lock_is_taken = find_builtin(type, "locked");
  return patch_all(type, takes_nothing(lock_is_taken), acquire<lock_is_taken>);
}

PyObject* watch_semaphore(PyObject*, PyObject* type) {
  semaphore_is_taken = find_builtin(type, "_is_zero");
  return patch_all(type, takes_nothing(semaphore_is_taken), acquire<semaphore_is_taken>);
}

PyObject* watch_reentrant_lock(PyObject*, PyObject* type) {
  if (only_false != nullptr) return none();
  only_false = PyTuple_Pack(1, Py_False);
  if (only_false == nullptr) return nullptr;
  reentrant_acquire = find_builtin(type, "acquire");
  reentrant_release = find_builtin(type, "release");
  const int flags = reentrant_acquire.ml_flags;
  const bool fits = flags == (METH_VARARGS | METH_KEYWORDS) || flags == (METH_FASTCALL | METH_KEYWORDS);
  return patch_all(type, fits && takes_nothing(reentrant_release), acquire_reentrant);
}

// Those on which concurrent.futures waits for several futures.
auto& conditions_of_futures = SideTable<bool>::make();

PyObject* wait_for_condition(const FunctionCall& call) {
  const bool is_for_futures = conditions_of_futures.find(call.arguments.at(0)) != nullptr;
  const bool labelled = put_label(is_for_futures ? STALLWATCH_WAIT_FUTURE : STALLWATCH_WAIT_CONDITION, nullptr);
  PyObject* result = call.proceed();
  if (labelled) this_thread.label.reset();
  return result;
}

PyObject* watch_condition(PyObject*, PyObject* type) {
  return patch_method(type, "wait", wait_for_condition) ? none() : nullptr;
}

PyObject* mark_condition_of_futures(PyObject*, PyObject* condition) {
  conditions_of_futures.find_or_add(condition);
  return none();
}

PyObject* charge_locks_to(PyObject*, PyObject* get_request) {
  current_request = Py_NewRef(get_request);
  return none();
}

}  // namespace

bool add_locks(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_lock", watch_lock, METH_O},
                                    {"watch_reentrant_lock", watch_reentrant_lock, METH_O},
                                    {"watch_condition", watch_condition, METH_O},
                                    {"mark_condition_of_futures", mark_condition_of_futures, METH_O},
                                    {"charge_locks_to", charge_locks_to, METH_O},
                                    {"watch_semaphore", watch_semaphore, METH_O},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
