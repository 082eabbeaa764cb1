#include "training.hpp"

#include <array>
#include <cstdio>
#include <new>

#include "gpu/hook_api.hpp"
#include "metrics.hpp"
#include "profiling.hpp"
#include "progress.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

constexpr std::array kCallbackNames{
    "become_trainer",
    "look_at_model",
    "look_at_backward",
    "backward_raised",
    "review_progress",
    "model_is_in_training_mode",
    "gradients_were_dropped",
    "parameter_version",
    "first_optimizer",
    "describe_tensor",
    "read_number",
    "read_losses",
    "read_copy",
    "find_divisor",
    "look_at_first_batch",
    "describe_training_loader",
    "describe_loader",
    "mark_exchange",
    "record_in_graph",
    "pass_step_edge",
    "check_profile",
    "begin_annotation",
    "end_annotation",
    "look_at_jit_call",
    "begin_read",
    "end_read",
};
static_assert(kCallbackNames.size() == static_cast<std::size_t>(Callback::end_read) + 1);
std::array<PyObject*, kCallbackNames.size()> callbacks{};

// Python reviews the total of steps, the GPU's memory and its copies this often, and at every step while it asks to.
constexpr Nanos kTimeBetweenReviews = 100 * kMillisecond;

ProbeHost host;
bool times_a_device = false;
bool was_profiling = false;
Nanos next_review = 0;
Backoff padded_steps;
steps::BatchSize padded_total;

void note_percent(const char* setting, std::int64_t part, std::int64_t whole) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%s %.0f", setting,
                100 * static_cast<double>(part) / static_cast<double>(whole));
  send_note(NoteKind::setting, text.data());
}

PyObject* settings_of(const steps::LoaderPass* pass) {
  return pass != nullptr ? static_cast<PyObject*>(pass->description.get()) : Py_None;
}

Reference integer(std::int64_t value) {
  Reference number(PyLong_FromLongLong(value));
  return number ? std::move(number) : Reference(none());
}

Phase phase_in(PyObject* number) { return static_cast<Phase>(std::min<std::size_t>(count_in(number), kPhases - 1)); }
PyObject* boolean(bool value) { return PyBool_FromLong(value ? 1 : 0); }

PyObject* set_callback(PyObject*, PyObject* args) {
  const char* name = nullptr;
  PyObject* guard = nullptr;
  if (PyArg_ParseTuple(args, "sO", &name, &guard) == 0) return nullptr;
  const auto* found = std::ranges::find(kCallbackNames, std::string_view(name));
  if (found == kCallbackNames.end()) return PyErr_Format(PyExc_KeyError, "no callback is called %s", name);
  callbacks[static_cast<std::size_t>(found - kCallbackNames.begin())] = Py_NewRef(guard);
  return none();
}

// It returns whether the loop has moved to this thread.
PyObject* train_here(PyObject*, PyObject*) {
  if (is_loop_thread() || tracker.is_on_autograd_thread()) return boolean(false);
  loop_thread = __builtin_thread_pointer();
  if (!tracker.has_begun()) tracker.begin();
  return boolean(true);
}

bool has_environments = false;  // A library of them stays imported from one recording to the next.

PyObject* forget_training(PyObject*, PyObject*) {
  loop_thread = nullptr;
  std::destroy_at(&tracker);
  std::construct_at(&tracker, host);
  if (has_environments) tracker.phases().expect_rollouts();
  hook_state = {};
  next_review = 0;
  padded_steps = {};
  padded_total = {};
  forget_pending_metrics();
  stallwatch_hook_forget_stream();
  return none();
}

PyObject* finish_training(PyObject*, PyObject*) {
  tracker.finish();
  publish_arrivals();
  return raise_if_interrupted(none());
}

PyObject* trains_here(PyObject*, PyObject*) { return boolean(is_loop_thread()); }
PyObject* is_training(PyObject*, PyObject*) { return boolean(tracker.has_begun()); }
PyObject* is_compiling(PyObject*, PyObject*) { return boolean(tracker.is_compiling()); }
PyObject* position(PyObject*, PyObject*) { return PyLong_FromLongLong(tracker.position()); }

PyObject* has_published(PyObject*, PyObject* metric) {
  return boolean(tracker.has_published(static_cast<steps::Metric>(count_in(metric))));
}

PyObject* leave(PyObject*, PyObject* scope) {
  tracker.leave(phase_in(scope));
  return none();
}

// These two mark a step that has no backward pass. The loop's time before it is taken to load its batch.
PyObject* begin_whole_step(PyObject*, PyObject*) {
  if (!is_loop_thread()) return none();
  tracker.phases().count_rest_as(Phase::input);
  tracker.enter(Phase::forward);
  return none();
}

PyObject* end_whole_step(PyObject*, PyObject* samples) {
  if (!is_loop_thread()) return none();
  tracker.leave(Phase::forward);
  tracker.end_fused_update(0, {.samples = count_in(samples)});
  return raise_if_interrupted(none());
}

PyObject* begin_compile(PyObject*, PyObject* is_repeat) {
  tracker.begin_compile(is_repeat == Py_True);
  return raise_if_interrupted(none());
}

PyObject* end_compile(PyObject*, PyObject*) {
  tracker.end_compile();
  return none();
}

PyObject* set_has_optimizer(PyObject*, PyObject* has_optimizer) {
  tracker.set_has_optimizer(has_optimizer == Py_True);
  return none();
}

PyObject* expect_weighted_losses(PyObject*, PyObject*) {
  tracker.loss().expect_weighted_parts();
  return none();
}

PyObject* expect_rollouts(PyObject*, PyObject*) {
  has_environments = true;
  tracker.phases().expect_rollouts();
  return none();
}

PyObject* review_next_step(PyObject*, PyObject*) {
  next_review = 0;
  return none();
}

// It returns how many batches the training pass has used, or None if there is no such pass.
PyObject* set_epoch_length(PyObject*, PyObject* batches) {
  steps::LoaderPass* pass = tracker.training_pass();
  if (pass == nullptr) return none();
  pass->length = count_in(batches);
  return PyLong_FromLongLong(pass->used);
}

PyObject* fact(PyObject*, PyObject* const* args, Py_ssize_t) {
  const auto which = static_cast<TrainingField>(PyLong_AsLong(args[0]));
  const std::uint32_t value = which == TrainingField::parameters
                                  ? std::bit_cast<std::uint32_t>(static_cast<float>(PyLong_AsDouble(args[1])))
                                  : count_in(args[1]);
  if (which == TrainingField::position) tracker.set_position(value);
  stallwatch_hook_emit(Kind::fact, static_cast<std::uint32_t>(which), value);
  return PyErr_Occurred() != nullptr ? nullptr : none();
}

// gc.callbacks calls this with "start" or "stop".
PyObject* on_collection(PyObject*, PyObject* const* args, Py_ssize_t count) {
  if (!is_loop_thread() || count < 1 || !PyUnicode_Check(args[0])) return none();
  if (PyUnicode_CompareWithASCIIString(args[0], "start") != 0) {
    tracker.leave(Phase::gc);
  } else if (stallwatch_recording() != 0) {
    tracker.enter(Phase::gc);
  }
  return none();
}

}  // namespace

steps::StepTracker<ProbeHost>& tracker = *new steps::StepTracker(host);

void note_padding(const steps::BatchSize& size) {
  padded_total += size;
  const std::int64_t positions = padded_total.tokens + padded_total.padding->positions;
  if (!padded_steps.is_due() || positions == 0) return;
  note_percent("padding_pct", padded_total.padding->positions, positions);
  note_percent("trimmable_pct", padded_total.padding->trimmable, positions);
}

Reference ask(Callback callback, std::initializer_list<PyObject*> arguments) {
  return ask_later_raising(callbacks[static_cast<std::size_t>(callback)], positional(arguments));
}

[[gnu::hot]] void ProbeHost::enter(Phase phase) {
  emit_inline(Kind::phase, static_cast<std::uint32_t>(phase), 0);
  if (times_a_device) stallwatch_hook_device_phase(phase);
  if (hook_state.is_profiling) [[unlikely]]
    hook_state.step_has_paused |=
        phase == Phase::evaluation || phase == Phase::checkpoint || phase == Phase::worker_start;
}

void ProbeHost::move(Phase from, Phase to, Nanos time) {
  if (time < kMicrosecond) return;
  stallwatch_hook_emit(Kind::rephase, static_cast<std::uint32_t>(index_of(from) | (index_of(to) << 8)),
                       clamp_count(time / kMicrosecond));
}

void ProbeHost::enter_on_autograd_thread(Phase phase) { stallwatch_hook_device_phase(phase); }

[[gnu::hot]] void ProbeHost::prepare_step(std::optional<double> steps_in_epoch) {
  const bool reviews = tracker.phases().time() >= next_review;
  if (reviews) look_for_profile_request();
  // A profile ends before a step is counted and begins after one, so that its cost falls on no other step.
  was_profiling = hook_state.is_profiling;
  if (was_profiling) [[unlikely]]
    pass_step_edge();
  if (!reviews) return;
  publish_arrivals();
  const Reference length(PyFloat_FromDouble(steps_in_epoch.value_or(0)));
  const bool wants_next_step = length && ask(Callback::review_progress, {length.get()}).get() == Py_True;
  next_review = wants_next_step ? 0 : now() + kTimeBetweenReviews;
}

[[gnu::hot]] void ProbeHost::end_step(const steps::Step& step) {
  const steps::BatchSize& size = step.size;
  if (size.tokens > 0 || size.padding)
    emit_inline(Kind::tokens, size.padding ? clamp_count(size.padding->positions + 1) : 0, clamp_count(size.tokens));
  emit_inline(step.skipped ? Kind::skipped_step : Kind::step, 0, clamp_count(size.samples));
  if (size.padding) note_padding(size);
  if (times_a_device) stallwatch_hook_device_step();
  note_advance(Advance::step);
  if (hook_state.reports_step_edges && !was_profiling) [[unlikely]]
    pass_step_edge();
}

[[gnu::hot]] void ProbeHost::publish(const steps::MetricPoint& point) { publish_metric(point); }

void ProbeHost::train_on(const steps::LoaderPass& pass, const steps::LoaderPass* before) {
  ask(Callback::describe_training_loader,
      {settings_of(&pass), settings_of(before), integer(pass.fetched).get(), integer(pass.unused.samples).get()});
}

void ProbeHost::train_also_on(const steps::LoaderPass& pass) {
  ask(Callback::describe_loader, {settings_of(&pass), Py_None});
}

void ProbeHost::collect_readings() { publish_arrivals(); }
std::optional<double> ProbeHost::value_of(const steps::Reading& reading) { return arrived_value(reading); }
bool ProbeHost::model_is_in_training_mode() { return ask(Callback::model_is_in_training_mode).get() != Py_False; }
bool ProbeHost::gradients_were_dropped() { return ask(Callback::gradients_were_dropped).get() == Py_True; }
std::int64_t ProbeHost::parameter_version() { return count_in(ask(Callback::parameter_version).get()); }
steps::Update ProbeHost::compiled_update() { return read_update(ask(Callback::first_optimizer).get()); }

bool time_phases_on(void* stream) {
  times_a_device = true;
  return stallwatch_hook_time_stream(stream);
}

bool begin_input_wait() { return tracker.wait_for_queue(); }
void end_input_wait() { tracker.leave(Phase::input); }

bool add_training(PyObject* module) {
  static PyMethodDef functions[] = {{"set_callback", set_callback, METH_VARARGS},
                                    {"train_here", train_here, METH_NOARGS},
                                    {"trains_here", trains_here, METH_NOARGS},
                                    {"is_training", is_training, METH_NOARGS},
                                    {"forget_training", forget_training, METH_NOARGS},
                                    {"finish_training", finish_training, METH_NOARGS},
                                    {"position", position, METH_NOARGS},
                                    {"has_published", has_published, METH_O},
                                    {"leave", leave, METH_O},
                                    {"begin_whole_step", begin_whole_step, METH_NOARGS},
                                    {"end_whole_step", end_whole_step, METH_O},
                                    {"begin_compile", begin_compile, METH_O},
                                    {"end_compile", end_compile, METH_NOARGS},
                                    {"is_compiling", is_compiling, METH_NOARGS},
                                    {"set_has_optimizer", set_has_optimizer, METH_O},
                                    {"expect_weighted_losses", expect_weighted_losses, METH_NOARGS},
                                    {"expect_rollouts", expect_rollouts, METH_NOARGS},
                                    {"review_next_step", review_next_step, METH_NOARGS},
                                    {"set_epoch_length", set_epoch_length, METH_O},
                                    {"fact", method(fact), METH_FASTCALL},
                                    {"on_collection", method(on_collection), METH_FASTCALL},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
