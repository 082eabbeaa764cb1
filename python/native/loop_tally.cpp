// What happens around each backward pass and optimizer step.
#include <cmath>

#include "progress.hpp"
#include "tally.hpp"
#include "tensor_number.hpp"
#include "waits.hpp"

namespace stallwatch::native {
namespace {

LoopTally* loop = nullptr;

// As watch_steps was given them: the callbacks of hooks/training/steps.py, for what is not plain.
PyObject* going_backward = nullptr;
PyObject* went_backward = nullptr;
PyObject* stepping = nullptr;
PyObject* stepped = nullptr;
PyObject* updated = nullptr;

TensorNumber number;
bool is_in_plain_step = false;

struct Names {
  PyObject* accumulate_grad = PyUnicode_InternFromString("accumulate_grad");
  PyObject* param_groups = PyUnicode_InternFromString("param_groups");
  PyObject* lr = PyUnicode_InternFromString("lr");
  stallwatch_name loss_metric = stallwatch_intern("auto/loss", 9);
  stallwatch_name lr_metric = stallwatch_intern("auto/lr", 7);
  stallwatch_name epoch_metric = stallwatch_intern("auto/epoch", 10);
};

[[gnu::always_inline]] inline const Names& names() {
  static const Names interned;
  return interned;
}

void count_pass() {
  ++loop->passes;
  FeedTally* feed = feed_in(loop->latest_feed);
  if (feed == nullptr) return;
  loop->batches += feed->fetched - std::exchange(feed->used, feed->fetched);
  loop->samples += std::exchange(feed->samples, 0);
  loop->tokens += std::exchange(feed->tokens, 0);
  loop->padding += std::exchange(feed->padding, 0);
  loop->masks += std::exchange(feed->masks, 0);
  replace(loop->latest_feed, Py_None);
}

// False if it is no plain number.
bool publish_learning_rate(PyObject* optimizer) {
  const Reference groups(PyObject_GetAttr(optimizer, names().param_groups));
  PyObject* first = groups ? PyList_GetItem(groups.get(), 0) : nullptr;
  PyObject* rate = first != nullptr ? PyDict_GetItemWithError(first, names().lr) : nullptr;
  if (rate == nullptr) PyErr_Clear();  // each of those checks its argument's type
  if (rate == nullptr || !PyFloat_Check(rate)) return rate == nullptr;
  stallwatch_metric(names().lr_metric, PyFloat_AsDouble(rate), loop->position);
  return true;
}

void publish_epoch(const FeedTally& feed) {
  const double epoch = static_cast<double>(feed.epochs_before) +
                       (feed.length > 0 ? static_cast<double>(feed.used) / static_cast<double>(feed.length) : 0);
  // To a hundredth, which spares a long run a point for each step.
  if (std::floor(100 * epoch) != std::floor(100 * std::exchange(loop->epoch, epoch)))
    stallwatch_metric(names().epoch_metric, epoch, loop->position);
}

[[gnu::hot]] bool end_step(PyObject* optimizer, bool skipped) {
  ++loop->position;
  note_step_to_machine();
  if (loop->tokens > 0)
    stallwatch_hook_emit(Kind::tokens, loop->masks > 0 ? clamp_count(loop->padding + 1) : 0, clamp_count(loop->tokens));
  emit_inline(skipped ? Kind::skipped_step : Kind::step, 0, clamp_count(loop->samples));
  loop->passes = loop->batches = loop->samples = loop->tokens = loop->padding = loop->masks = 0;
  if (std::exchange(loop->has_plain_loss, 0) != 0)
    stallwatch_metric(names().loss_metric, loop->plain_loss, loop->position);
  if (const FeedTally* feed = feed_in(loop->training_feed)) publish_epoch(*feed);
  note_advance(Advance::step);
  return optimizer == Py_None || publish_learning_rate(optimizer);
}

bool may_be_plain() { return loop->plain_until > 0 && own_machine() != nullptr; }

bool read_plain_loss(PyObject* args, PyObject* keywords) {
  PyObject* outputs = PyTuple_Size(args) > 0 ? PyTuple_GetItem(args, 0) : Py_None;
  if (keywords == nullptr || PyDict_GetItem(keywords, names().accumulate_grad) != Py_True ||
      !PyTuple_CheckExact(outputs) || PyTuple_Size(outputs) != 1) {
    return false;
  }
  const float* loss = number.in(PyTuple_GetItem(outputs, 0));
  if (loss == nullptr) return false;
  loop->plain_loss = *loss;
  loop->has_plain_loss = 1;
  return true;
}

[[gnu::hot]] PyObject* before_backward(PyObject*, PyObject* args, PyObject* keywords) {
  const bool has_a_training_batch =
      loop->latest_feed == loop->training_feed && loop->latest_feed != Py_None && feed_in(loop->latest_feed)->used > 0;
  if (!may_be_plain() || loop->passes > 0 || !has_a_training_batch || !read_plain_loss(args, keywords))
    return PyObject_Call(going_backward, args, keywords);
  count_pass();
  return Py_NewRef(Py_True);
}

// (token, result, error)
[[gnu::hot]] PyObject* after_backward(PyObject*, PyObject* const* args, Py_ssize_t) {
  if (args[2] == Py_None) note_advance(Advance::backward);
  if (args[0] == Py_True && args[2] == Py_None && loop->plain_until > 0) return none();
  return PyObject_CallFunctionObjArgs(went_backward, args[0], args[1], args[2], nullptr);
}

// torch's hooks: (optimizer, args, keywords)
[[gnu::hot]] PyObject* before_step(PyObject*, PyObject* const* args, Py_ssize_t) {
  if (stallwatch_recording() == 0) return none();
  const bool is_plain = may_be_plain() && reinterpret_cast<std::uintptr_t>(args[0]) == loop->plain_optimizer &&
                        !own_machine()->is_in(Phase::backward);
  if (!is_plain) return PyObject_CallFunctionObjArgs(stepping, args[0], nullptr);
  if (std::exchange(is_in_plain_step, true)) leave_phase(Phase::optimizer);  // it raised, or calls its base class
  enter_phase(Phase::optimizer);
  return none();
}

[[gnu::hot]] PyObject* after_step(PyObject*, PyObject* const* args, Py_ssize_t) {
  if (!is_in_plain_step || reinterpret_cast<std::uintptr_t>(args[0]) != loop->plain_optimizer)
    return PyObject_CallFunctionObjArgs(stepped, args[0], nullptr);
  is_in_plain_step = false;
  leave_phase(Phase::optimizer);
  if (loop->position >= loop->plain_until || loop->has_plain_loss == 0)
    return PyObject_CallFunctionObjArgs(updated, args[0], nullptr);
  const HookCost cost;
  ++loop->updates;
  if (!end_step(args[0], false)) loop->plain_until = 0;
  return none();
}

PyObject* watch_steps(PyObject*, PyObject* args) {
  PyObject* tensor_type = nullptr;
  PyObject* base = nullptr;
  PyObject* float_type = nullptr;
  PyObject* has_mode = nullptr;
  if (PyArg_ParseTuple(args, "OO!OOOOOOO", &tensor_type, &PyType_Type, &base, &float_type, &has_mode, &going_backward,
                       &went_backward, &stepping, &stepped, &updated) == 0)
    return nullptr;
  Py_INCREF(args);
  number = {tensor_type, base, float_type, has_mode};
  return none();
}

// There is one, and it is never freed.
PyObject* create(PyTypeObject* type, PyObject*, PyObject*) {
  loop = allocate<LoopTally>(reinterpret_cast<PyObject*>(type));
  return Py_XNewRef(reinterpret_cast<PyObject*>(loop));
}

PyObject* count_pass_method(PyObject*, PyObject*) {
  count_pass();
  return none();
}

PyObject* count_step_method(PyObject*, PyObject* const* args, Py_ssize_t) {
  return PyBool_FromLong(end_step(args[0], args[1] == Py_True) ? 1 : 0);
}

}  // namespace

LoopTally* loop_tally() { return loop; }

bool add_loop_tally(PyObject* module) {
  static PyMemberDef members[] = {{"latest_feed", T_OBJECT, offsetof(LoopTally, latest_feed)},
                                  {"training_feed", T_OBJECT, offsetof(LoopTally, training_feed)},
                                  {"position", T_LONGLONG, offsetof(LoopTally, position)},
                                  {"updates", T_LONGLONG, offsetof(LoopTally, updates)},
                                  {"passes", T_LONGLONG, offsetof(LoopTally, passes)},
                                  {"batches", T_LONGLONG, offsetof(LoopTally, batches)},
                                  {"samples", T_LONGLONG, offsetof(LoopTally, samples)},
                                  {"tokens", T_LONGLONG, offsetof(LoopTally, tokens)},
                                  {"padding", T_LONGLONG, offsetof(LoopTally, padding)},
                                  {"masks", T_LONGLONG, offsetof(LoopTally, masks)},
                                  {"epoch", T_DOUBLE, offsetof(LoopTally, epoch)},
                                  {"plain_until", T_LONGLONG, offsetof(LoopTally, plain_until)},
                                  {"plain_optimizer", T_ULONGLONG, offsetof(LoopTally, plain_optimizer)},
                                  {"plain_loss", T_DOUBLE, offsetof(LoopTally, plain_loss)},
                                  {"has_plain_loss", T_BOOL, offsetof(LoopTally, has_plain_loss)},
                                  {}};
  static PyMethodDef methods[] = {
      {"count_pass", count_pass_method, METH_NOARGS}, {"count_step", method(count_step_method), METH_FASTCALL}, {}};
  static PyType_Slot slots[] = {{Py_tp_new, slot(create)}, {Py_tp_members, members}, {Py_tp_methods, methods}, {}};
  static PyType_Spec spec{"stallwatch._native.LoopTally", sizeof(LoopTally), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  static PyMethodDef functions[] = {{"watch_steps", watch_steps, METH_VARARGS},
                                    {"before_backward", method(before_backward), METH_VARARGS | METH_KEYWORDS},
                                    {"after_backward", method(after_backward), METH_FASTCALL},
                                    {"before_step", method(before_step), METH_FASTCALL},
                                    {"after_step", method(after_step), METH_FASTCALL},
                                    {}};
  static PyObject* type = nullptr;
  return add_type(module, type, spec) && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
