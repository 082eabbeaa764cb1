// Counts every item of an asyncio.Queue. hooks/serving/queues.py names the queue and times its items, which costs too
// much for a hot one, so it hears only of the first calls of each period.
#include "channel.hpp"
#include "containers.hpp"
#include "enums.hpp"
#include "function_patch.hpp"
#include "progress.hpp"
#include "side_table.hpp"
#include "waits.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

constexpr Nanos kTimingPeriod = 50 * kMillisecond;
constexpr std::uint32_t kTimedCalls = 1024;  // This many are timed in a period. An item takes about four.
constexpr std::uint32_t kCallsForEachLook = 16;

struct AsyncQueue {
  Reference timer;
  Reference channel;                  // It is null until both of its ends are known.
  const PyObject* getters = nullptr;  // It is only ever compared.
  Nanos period_began = 0;
  std::uint32_t calls = 0;  // It counts the calls of this period.
  std::uint32_t depth = 0;
  std::uint32_t unreported_puts = 0;
  bool has_skipped = false;
  bool was_offered = false;
  bool was_asked = false;
  bool is_private = false;
};

auto& async_queues = SideTable<AsyncQueue>::make();
PyObject* make_timer = nullptr;  // This guard takes a queue and returns its timer.
// A guard: (timer, queue, Happening, whether calls were skipped) -> its Channel, None if not yet, or False for never.
PyObject* tell_timer = nullptr;
PyObject* async_items_name = nullptr;

AsyncQueue* find_async_queue(PyObject* object) {
  AsyncQueue* queue = object != nullptr && this_thread.is_heard() ? async_queues.find_or_add(object) : nullptr;
  return queue != nullptr && !queue->is_private ? queue : nullptr;
}

bool is_timed(AsyncQueue& queue) {
  const bool is_spent = ++queue.calls > kTimedCalls;
  if (is_spent && queue.calls % kCallsForEachLook != 0) return false;
  if (const Nanos now = hook_time(); now - queue.period_began >= kTimingPeriod) {
    queue.period_began = now;
    queue.calls = 0;
    return true;
  }
  return !is_spent;
}

void report_puts(AsyncQueue& queue) {
  if (queue.channel && queue.unreported_puts != 0)
    this_thread.moves.add(channel_in(queue.channel.get()), true, std::exchange(queue.unreported_puts, 0), queue.depth,
                          hook_time());
}

// Returns false with an exception that belongs to the job.
[[gnu::noinline]] bool tell(PyObject* object, AsyncQueue& queue, Happening happening) {
  if (!queue.timer) queue.timer = ask(make_timer, positional({object}));
  const Reference number(queue.timer ? PyLong_FromLong(static_cast<long>(happening)) : nullptr);
  if (!number) return false;
  PyObject* has_skipped = std::exchange(queue.has_skipped, false) ? Py_True : Py_False;
  Reference answer = ask(tell_timer, positional({queue.timer.get(), object, number.get(), has_skipped}));
  if (!answer) return false;
  queue.is_private = answer.get() == Py_False;
  if (!queue.channel && channel_in(answer.get()) != nullptr) queue.channel = std::move(answer);
  report_puts(queue);
  return true;
}

bool tell_if_timed(PyObject* object, AsyncQueue& queue, Happening happening) {
  if (is_timed(queue)) return tell(object, queue, happening);
  return queue.has_skipped = true;
}

// The caller of put() names the producer. Its coroutine may run in another task.
PyObject* on_offer(const FunctionCall& call) {
  PyObject* object = call.arguments.at(0);
  AsyncQueue* queue = find_async_queue(object);
  const bool is_first = queue != nullptr && !std::exchange(queue->was_offered, true);
  return !is_first || tell(object, *queue, Happening::offered) ? call.proceed() : nullptr;
}

PyObject* on_ask(const FunctionCall& call) {
  PyObject* object = call.arguments.at(0);
  AsyncQueue* queue = find_async_queue(object);
  if (queue == nullptr) return call.proceed();
  const auto report = std::exchange(queue->was_asked, true) ? tell_if_timed : tell;
  return report(object, *queue, Happening::asked) ? call.proceed() : nullptr;
}

// Returns false with an exception that belongs to the job.
bool count_move(PyObject* object, AsyncQueue& queue, const PyObject* woken) {
  if (queue.getters == nullptr) [[unlikely]] {
    const Reference getters(PyObject_GetAttrString(object, "_getters"));
    queue.getters = getters.get();
    PyErr_Clear();
  }
  // A task that is cancelled passes its turn on in the same way, and then nothing has moved.
  const std::uint32_t depth = length_of_attribute(object, async_items_name);
  if (std::exchange(queue.depth, depth) == depth && depth != STALLWATCH_UNKNOWN_DEPTH) return true;
  const bool is_put = woken == queue.getters;
  if (is_put) {
    ++queue.unreported_puts;
    report_puts(queue);
  } else if (queue.channel) {
    this_thread.moves.add(channel_in(queue.channel.get()), false, 1, depth, hook_time());
  }
  if (queue.channel) note_advance(Advance::queue);
  return tell_if_timed(object, queue, is_put ? Happening::put : Happening::got);
}

// Every put ends with _wakeup_next(getters) and every get with _wakeup_next(putters), in subclasses too. With nobody
// waiting it does nothing, and to leave that call out pays for the event.
[[gnu::hot]] PyObject* on_wakeup(const FunctionCall& call) {
  PyObject* object = call.arguments.at(0);
  PyObject* waiters = call.arguments.at(1);
  AsyncQueue* queue = waiters != nullptr ? find_async_queue(object) : nullptr;
  if (queue == nullptr) return call.proceed();
  Reference result(length_of(waiters) == 0 ? none() : call.proceed());
  return result && count_move(object, *queue, waiters) ? result.release() : nullptr;
}

PyObject* watch_async_queue(PyObject*, PyObject* args) {
  PyObject* type = nullptr;
  if (PyArg_ParseTuple(args, "OOO", &type, &make_timer, &tell_timer) == 0) return nullptr;
  for (PyObject* kept : {make_timer, tell_timer}) Py_INCREF(kept);
  const bool patched = patch_method(type, "_wakeup_next", on_wakeup) && patch_method(type, "put", on_offer) &&
                       patch_method(type, "get", on_ask) && patch_method(type, "get_nowait", on_ask);
  return patched ? none() : nullptr;
}

}  // namespace

bool add_async_queues(PyObject* module) {
  static PyMethodDef functions[] = {{"watch_async_queue", watch_async_queue, METH_VARARGS}, {}};
  async_items_name = PyUnicode_InternFromString("_queue");
  return async_items_name != nullptr && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
