// Tells the step tracker about each pass over a DataLoader and each batch that it gives.
#include "channel.hpp"
#include "containers.hpp"
#include "events/clock.hpp"
#include "function_patch.hpp"
#include "progress.hpp"
#include "side_table.hpp"
#include "tensors.hpp"
#include "training.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

// What the hooks keep on a DataLoader's iterator. hooks/training/loaders.py has a subclass.
struct PassObject {
  PyObject base;
  PyObject* channel;  // It is null for a loader with no workers.
  std::int64_t batch_size;
  bool fills_batches;   // torch fills every batch but the last, unless the dataset is a stream.
  bool is_alike;        // The latest batch was full and had no tokens, so the next need not be measured.
  bool had_other_rows;  // An earlier batch of this pass did not have one row for each sample.
  std::shared_ptr<steps::LoaderPass> pass;
};

PyObject* pass_type = nullptr;
auto& loaders = SideTable<std::shared_ptr<steps::Loader>>::make();

PassObject& pass_object(PyObject* self) { return *reinterpret_cast<PassObject*>(self); }

struct Names {
  PyObject* attribute = PyUnicode_InternFromString("_stallwatch");
  stallwatch_name loader = stallwatch_intern("loader", 6);
  stallwatch_name eval_loader = stallwatch_intern("eval_loader", 11);
  stallwatch_name trainer = stallwatch_intern("trainer", 7);

  [[nodiscard]] stallwatch_name stage_of(const PassObject& own) const {
    return own.pass->use == steps::BatchUse::evaluation ? eval_loader : loader;
  }
};

[[gnu::always_inline]] inline const Names& names() {
  static const Names interned;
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
  // The CPU clock is read at every fetch for so long that such surprises stay under 2% of the time.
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

// A loader with no workers is a stage that runs inside the thread that fetches from it.
void begin_fetch(const PassObject& own) {
  if (is_loop_thread()) abandon_model_call();
  tracker.begin_fetch(own.pass);
  if (channel_in(own.channel) != nullptr) return;
  if (is_loop_thread()) return fetch_marks.begin(names().stage_of(own));
  this_thread.loads_batches = true;
  stallwatch_span_begin(names().loader);
}

void end_fetch(const PassObject& own, bool has_batch) {
  if (stallwatch_channel* channel = channel_in(own.channel)) {
    if (has_batch) stallwatch_get(channel, 1, STALLWATCH_UNKNOWN_DEPTH);
  } else if (is_loop_thread()) {
    fetch_marks.end(names().stage_of(own), has_batch ? 1 : 0);
    emit_inline(Kind::stage, names().trainer, static_cast<std::uint32_t>(Role::replica));
  } else {
    stallwatch_span_end(names().loader);
    this_thread.loads_batches = false;
  }
  tracker.end_fetch(*own.pass);
}

bool is_before_last_batch(const steps::LoaderPass& pass) { return pass.fetched + 1 < pass.length; }

// A collator may give a sample several rows, pack samples into one row, or put time first. So rows count as samples
// only in a batch that may be the short last one.
std::int64_t samples_in(PassObject& own, std::int64_t rows) {
  if (own.batch_size == 0) return rows;
  const bool is_full = own.fills_batches && (own.had_other_rows || is_before_last_batch(*own.pass));
  own.had_other_rows = own.had_other_rows || rows != own.batch_size;
  return is_full ? own.batch_size : std::min(rows, own.batch_size);
}

[[gnu::noinline]] steps::BatchSize look_at_batch(PassObject& own, PyObject* batch) {
  if (own.pass->fetched == 0) {
    const Reference length = ask(Callback::look_at_first_batch, {&own.base, batch});
    if (own.pass->length == 0) own.pass->length = count_in(length.get());
    own.had_other_rows = false;
  }
  steps::BatchSize size = measure_batch(batch, own.batch_size);
  if (size.tokens > 0) size.samples = samples_in(own, size.samples);
  own.is_alike = own.fills_batches && size == steps::BatchSize{.samples = own.batch_size};
  return size;
}

bool is_pass(PyObject* object) {
  static const PyTypeObject* known = nullptr;
  if (object == nullptr || Py_TYPE(object) == known) return object != nullptr;
  if (PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(pass_type)) == 0) return false;
  known = reinterpret_cast<PyTypeObject*>(Py_NewRef(reinterpret_cast<PyObject*>(Py_TYPE(object))));
  return true;
}

[[gnu::hot]] PyObject* on_fetch(const FunctionCall& call) {
  if (stallwatch_recording() == 0) return call.proceed();
  const Reference found = plain_attribute(call.arguments.at(0), names().attribute);
  if (!is_pass(found.get())) return call.proceed();
  PassObject& own = pass_object(found.get());
  begin_fetch(own);
  PyObject* batch = call.proceed();
  const HookCost cost;
  end_fetch(own, batch != nullptr);
  if (batch != nullptr) {
    const bool is_known = own.is_alike && own.pass->fetched > 0 && is_before_last_batch(*own.pass);
    tracker.add_batch(own.pass, is_known ? steps::BatchSize{.samples = own.batch_size} : look_at_batch(own, batch));
    note_advance(Advance::batch);
  } else if (PyErr_ExceptionMatches(PyExc_StopIteration) != 0) {
    tracker.end_pass(own.pass);
  }
  return raise_if_interrupted(batch);
}

// Takes the loader, its dataset, its settings, its batch size, its workers, and whether it is a stream.
PyObject* attach(PyObject* self, PyObject* args) {
  PyObject* loader = nullptr;
  PyObject* dataset = nullptr;
  PyObject* settings = nullptr;
  PyObject* batch_size = nullptr;
  PyObject* workers = nullptr;
  int is_stream = 0;
  if (PyArg_ParseTuple(args, "OOOOOp", &loader, &dataset, &settings, &batch_size, &workers, &is_stream) == 0)
    return nullptr;
  steps::LoaderPass& pass = *pass_object(self).pass;
  if (std::shared_ptr<steps::Loader>* known = loaders.find_or_add(loader)) {
    if (!*known) *known = pass.loader;
    pass.loader = *known;
  }
  pass.dataset = identity_of(dataset);
  pass.description = Reference(Py_NewRef(settings));
  pass.workers = count_in(workers);
  pass.is_starting_workers = pass.workers > 0;
  pass_object(self).batch_size = count_in(batch_size);
  pass_object(self).fills_batches = count_in(batch_size) > 0 && is_stream == 0;
  return none();
}

PyObject* begin(PyObject* self, PyObject* with_gradients) {
  steps::LoaderPass& pass = *pass_object(self).pass;
  tracker.begin_pass(pass, with_gradients == Py_True);
  stallwatch_hook_emit(Kind::fact, static_cast<std::uint32_t>(TrainingField::pass),
                       pass.use == steps::BatchUse::evaluation ? 1 : 0);
  return raise_if_interrupted(none());
}

PyObject* begin_waiting(PyObject* self, PyObject* scope) {
  if (is_loop_thread()) abandon_model_call();
  tracker.wait_for_loader(*pass_object(self).pass, static_cast<Phase>(count_in(scope)));
  return raise_if_interrupted(none());
}

PyObject* use(PyObject* self, PyObject*) { return PyLong_FromLong(static_cast<long>(pass_object(self).pass->use)); }

PyObject* create(PyTypeObject* type, PyObject*, PyObject*) {
  auto* own = allocate<PassObject>(reinterpret_cast<PyObject*>(type));
  if (own == nullptr) return nullptr;
  std::construct_at(&own->pass, std::make_shared<steps::LoaderPass>());
  return &own->base;
}

void destroy(PyObject* self) {
  Py_XDECREF(pass_object(self).channel);
  std::destroy_at(&pass_object(self).pass);
  free_object(self);
}

PyObject* watch_fetch(PyObject*, PyObject* function) {
  return patch_python_function(function, on_fetch) ? none() : nullptr;
}

}  // namespace

bool add_loader_hooks(PyObject* module) {
  static PyMemberDef members[] = {{"channel", T_OBJECT, offsetof(PassObject, channel)}, {}};
  static PyMethodDef methods[] = {{"attach", attach, METH_VARARGS},
                                  {"begin", begin, METH_O},
                                  {"wait", begin_waiting, METH_O},
                                  {"use", use, METH_NOARGS},
                                  {}};
  static PyType_Slot slots[] = {{Py_tp_new, slot(create)},
                                {Py_tp_dealloc, slot(destroy)},
                                {Py_tp_members, members},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec{"stallwatch._native.LoaderPass", sizeof(PassObject), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  static PyMethodDef functions[] = {{"watch_fetch", watch_fetch, METH_O}, {}};
  return add_type(module, pass_type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
