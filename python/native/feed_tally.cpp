// What happens around each batch that a DataLoader gives.
#include "channel.hpp"
#include "events/clock.hpp"
#include "progress.hpp"
#include "tally.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

PyObject* feed_type = nullptr;

struct StageNames {
  stallwatch_name loader = stallwatch_intern("loader", 6);
  stallwatch_name eval_loader = stallwatch_intern("eval_loader", 11);
  stallwatch_name trainer = stallwatch_intern("trainer", 7);

  [[nodiscard]] stallwatch_name of(const FeedTally& feed) const {
    return static_cast<Feed>(feed.role) == Feed::evaluation ? eval_loader : loader;
  }
};

[[gnu::always_inline]] inline const StageNames& stages() {
  static const StageNames interned;
  return interned;
}

// With cold caches a reading of the CPU clock takes 4 µs. While fetches are brief and the thread never leaves its core,
// CPU time follows the wall clock, so quick steps share one reading.
class FetchMarks {
 public:
  void begin(stallwatch_name stage) {
    began_ = hook_time();
    mark(stage, 0, began_);
  }

  void end(stallwatch_name stage, std::uint32_t batches) {
    const Nanos now = hook_time();
    if (now - began_ > 300 * kMicrosecond) read_each_after(now - began_, now);
    mark(stage, batches, now);
  }

 private:
  // For so long that such surprises stay under 2% of the time.
  void read_each_after(Nanos surprise, Nanos now) {
    reads_each_until_ = std::max(reads_each_until_, now + std::min(50 * surprise, kSecond));
  }

  void mark(stallwatch_name stage, std::uint32_t batches, Nanos now) {
    if (now - checked_at_ >= 10 * kMillisecond) {
      const Nanos passed = now - std::exchange(checked_at_, now);
      const Nanos cpu_before = std::exchange(cpu_, read_clock(CLOCK_THREAD_CPUTIME_ID));
      if (const Nanos off_core = passed - (cpu_ - cpu_before); cpu_before > 0 && off_core > passed / 10)
        read_each_after(off_core, now);
    } else if (now >= reads_each_until_) {
      return emit_inline(Kind::task_begin, stage, batches);
    }
    stallwatch_task_begin(stage, batches);
  }

  Nanos began_ = 0;
  Nanos checked_at_ = 0;
  Nanos cpu_ = 0;
  Nanos reads_each_until_ = 0;
} fetch_marks;

// (iterator) -> its feed, or None
[[gnu::hot]] PyObject* fetching(PyObject*, PyObject* args, PyObject*) {
  static PyObject* const name = PyUnicode_InternFromString("_stallwatch");
  PyObject* iterator = PyTuple_GetItem(args, 0);
  Reference found(iterator != nullptr ? PyObject_GenericGetAttr(iterator, name) : nullptr);
  if (!found || PyObject_TypeCheck(found.get(), reinterpret_cast<PyTypeObject*>(feed_type)) == 0) {
    PyErr_Clear();
    return none();
  }
  const FeedTally& feed = *feed_in(found.get());
  // As zip() takes them: batches from two loaders, for one call of the model.
  const LoopTally* loop = loop_tally();
  if (own_machine() != nullptr && own_machine()->has_called_nothing() && loop->latest_feed != Py_None &&
      loop->latest_feed != found.get() && !Reference(PyObject_CallMethod(loop->latest_feed, "accompany", nullptr))) {
    return nullptr;
  }
  const bool is_in_loop = begin_fetch(static_cast<Phase>(feed.scope), static_cast<Feed>(feed.role));
  if (channel_in(feed.channel) != nullptr) return found.release();
  if (is_in_loop) {
    fetch_marks.begin(stages().of(feed));
  } else {
    this_thread.loads_batches = true;
    stallwatch_span_begin(stages().loader);
  }
  return found.release();
}

void end_fetch(FeedTally& feed, bool has_batch) {
  if (stallwatch_channel* channel = channel_in(feed.channel)) {
    if (has_batch) stallwatch_get(channel, 1, STALLWATCH_UNKNOWN_DEPTH);
  } else if (own_machine() != nullptr) {
    fetch_marks.end(stages().of(feed), has_batch ? 1 : 0);
    stallwatch_stage(stages().trainer);
  } else {
    stallwatch_span_end(stages().loader);
    this_thread.loads_batches = false;
  }
  leave_phase(static_cast<Phase>(std::exchange(feed.scope, static_cast<int>(Phase::input))));
}

// (feed, batch, error)
[[gnu::hot]] PyObject* fetched(PyObject*, PyObject* const* args, Py_ssize_t) {
  FeedTally& feed = *feed_in(args[0]);
  end_fetch(feed, args[2] == Py_None);
  if (args[2] != Py_None) {
    return PyErr_GivenExceptionMatches(args[2], PyExc_StopIteration) != 0
               ? PyObject_CallMethod(args[0], "run_out", nullptr)
               : none();
  }
  note_advance(Advance::batch);
  LoopTally* loop = loop_tally();
  if (loop != nullptr && (own_machine() != nullptr || static_cast<Feed>(feed.role) != Feed::evaluation))
    replace(loop->latest_feed, args[0]);
  if (++feed.fetched == feed.length || feed.batch_size == 0)
    return PyObject_CallMethod(args[0], "measure", "(O)", args[1]);
  feed.samples += feed.batch_size;
  return none();
}

void destroy(PyObject* self) {
  Py_XDECREF(feed_in(self)->channel);
  free_object(self);
}

}  // namespace

bool add_feed_tally(PyObject* module) {
  static PyMemberDef members[] = {{"channel", T_OBJECT, offsetof(FeedTally, channel)},
                                  {"role", T_INT, offsetof(FeedTally, role)},
                                  {"scope", T_INT, offsetof(FeedTally, scope)},
                                  {"usual_size", T_LONGLONG, offsetof(FeedTally, batch_size)},
                                  {"length", T_LONGLONG, offsetof(FeedTally, length)},
                                  {"fetched", T_LONGLONG, offsetof(FeedTally, fetched)},
                                  {"used", T_LONGLONG, offsetof(FeedTally, used)},
                                  {"samples", T_LONGLONG, offsetof(FeedTally, samples)},
                                  {"tokens", T_LONGLONG, offsetof(FeedTally, tokens)},
                                  {"padding", T_LONGLONG, offsetof(FeedTally, padding)},
                                  {"masks", T_LONGLONG, offsetof(FeedTally, masks)},
                                  {"epochs_before", T_LONGLONG, offsetof(FeedTally, epochs_before)},
                                  {}};
  static PyType_Slot slots[] = {
      {Py_tp_new, slot(PyType_GenericNew)}, {Py_tp_dealloc, slot(destroy)}, {Py_tp_members, members}, {}};
  static PyType_Spec spec{"stallwatch._native.FeedTally", sizeof(FeedTally), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  static PyMethodDef functions[] = {
      {"fetching", method(fetching), METH_VARARGS | METH_KEYWORDS}, {"fetched", method(fetched), METH_FASTCALL}, {}};
  return add_type(module, feed_type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
