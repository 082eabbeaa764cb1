#include "metrics.hpp"

#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <vector>

#include "containers.hpp"
#include "function_patch.hpp"
#include "gpu/hook_api.hpp"
#include "progress.hpp"
#include "tensors.hpp"
#include "training.hpp"
#include "wrapper.hpp"

namespace stallwatch::native {
namespace {

using steps::Metric;
using steps::Reading;

// The report prefers a metric that the script logs under the name without "auto/".
constexpr std::array kMetricNames{"auto/loss", "auto/loss_elements", "auto/eval_loss",
                                  "auto/lr",   "auto/grad_norm",     "auto/epoch"};
std::array<stallwatch_name, kMetricNames.size()> interned_names{};

struct Keys {
  PyObject* param_groups = PyUnicode_InternFromString("param_groups");
  PyObject* lr = PyUnicode_InternFromString("lr");
  PyObject* epoch = PyUnicode_InternFromString("epoch");
  PyObject* global_step = PyUnicode_InternFromString("global_step");
};

const Keys& keys() {
  static const Keys interned;
  return interned;
}

// The copies from a device, by ticket. Only the latest are remembered.
class Copies {
 public:
  // A copy has a slot if the extension started it, and otherwise Python's handle.
  std::uint64_t add(Reference handle, const std::uint32_t* slot = nullptr) {
    if (copies_.size() >= kMostCopies) drop_first();
    copies_.push_back({.handle = std::move(handle), .slot = slot});
    return end() - 1;
  }

  // To ask Python lets other threads add copies, so nothing is held across that.
  void collect() {
    while (has_pending()) {
      const std::uint64_t ticket = next_;
      if (const std::uint32_t* slot = copies_[ticket - first_].slot) {
        float number = 0;
        if (!stallwatch_hook_finish_readback(slot, &number)) return;
        copies_[next_++ - first_] = {.value = number};
        continue;
      }
      const Reference handle(Py_NewRef(copies_[ticket - first_].handle.get()));
      const Reference value = ask(Callback::read_copy, {handle.get()});
      if (!PyFloat_Check(value.get()) || next_ != ticket) return;
      copies_[next_++ - first_] = {.value = PyFloat_AsDouble(value.get())};
    }
  }

  void clear() {
    while (!copies_.empty()) drop_first();
  }

  [[nodiscard]] bool has_pending() const { return next_ < end(); }
  [[nodiscard]] bool is_pending(std::uint64_t ticket) const { return ticket >= next_; }
  [[nodiscard]] std::optional<double> value(std::uint64_t ticket) const {
    return ticket >= first_ && ticket < next_ ? std::optional(copies_[ticket - first_].value) : std::nullopt;
  }

 private:
  struct Copy {
    Reference handle;
    const std::uint32_t* slot = nullptr;
    double value = 0;
  };

  static constexpr std::size_t kMostCopies = 8191;

  [[nodiscard]] std::uint64_t end() const { return first_ + copies_.size(); }

  void drop_first() {
    const Reference released_last = std::move(copies_.front().handle);
    copies_.pop_front();
    next_ = std::max(next_, ++first_);
  }

  std::deque<Copy> copies_;
  std::uint64_t first_ = 1;
  std::uint64_t next_ = 1;  // Every copy before this one has arrived.
};

struct PendingMetric {
  stallwatch_name name = kNoName;  // An overflow has none.
  std::int64_t step = 0;
  std::vector<Reading> parts;
  double factor = 1;
};

constexpr std::size_t kMostPendingMetrics = 4096;
// Neither is ever freed, since no Python object may be released once the interpreter has gone.
auto& copies = *new Copies;
auto& pending = *new std::deque<PendingMetric>;
bool is_waiting = false;

void send(stallwatch_name name, std::int64_t step, double value) {
  if (name != kNoName) return stallwatch_metric(name, value, step);
  if (value != 0) stallwatch_hook_emit(Kind::fact, static_cast<std::uint32_t>(TrainingField::late_skip), 1);
}

[[gnu::noinline]] void defer(PendingMetric metric) {
  if (pending.size() == kMostPendingMetrics) pending.pop_front();
  pending.push_back(std::move(metric));
  is_waiting = true;
}

void publish(stallwatch_name name, std::int64_t step, std::span<const Reading> parts, double factor) {
  double sum = 0;
  for (const Reading& part : parts) {
    if (part.is_pending()) return defer({name, step, {parts.begin(), parts.end()}, factor});
    sum += part.value;
  }
  send(name, step, sum * factor);
}

[[gnu::noinline]] void collect_arrivals() {
  copies.collect();
  const auto is_pending = [](const Reading& part) { return copies.is_pending(part.ticket); };
  for (; !pending.empty() && std::ranges::none_of(pending.front().parts, is_pending); pending.pop_front()) {
    const PendingMetric& metric = pending.front();
    if (!std::ranges::all_of(metric.parts, [](const Reading& part) { return arrived_value(part).has_value(); }))
      continue;
    double sum = 0;
    for (const Reading& part : metric.parts) sum += *arrived_value(part);
    send(metric.name, metric.step, sum * metric.factor);
  }
  is_waiting = copies.has_pending() || !pending.empty();
}

[[gnu::noinline]] stallwatch_name name_later_loss(const steps::MetricPoint& point) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "auto/loss_%zu%s", point.optimizer,
                point.metric == Metric::loss_elements ? "_elements" : "");
  return stallwatch_intern(text.data(), std::strlen(text.data()));
}

// Python answers with a float, with the handle of a copy, or with None.
std::optional<Reading> reading_in(PyObject* answer) {
  if (answer == nullptr || answer == Py_None) return std::nullopt;
  if (PyFloat_Check(answer)) return Reading{PyFloat_AsDouble(answer)};
  is_waiting = true;
  return Reading{.value = 1, .ticket = copies.add(Reference(Py_NewRef(answer)))};
}

std::optional<double> number_in_place(PyObject* value) {
  if (PyFloat_CheckExact(value)) return PyFloat_AsDouble(value);
  const std::optional<steps::Array> array = view_in_place(value);
  return array ? array->number() : std::nullopt;
}

std::optional<Reading> read_without_python(PyObject* value) {
  if (const std::optional<double> number = number_in_place(value)) return Reading{*number};
  const std::uint32_t* slot = start_readback(value);
  if (slot == nullptr) return std::nullopt;
  is_waiting = true;
  return Reading{.value = 1, .ticket = copies.add(Reference(), slot)};
}

// Publishes each number in `values`, but not the very objects that `earlier` holds under the same names.
void log_numbers(PyObject* values, std::int64_t step, PyObject* earlier = nullptr) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(values, &at, &key, &value) != 0;) {
    if (!PyUnicode_Check(key) || (earlier != nullptr && PyDict_GetItem(earlier, key) == value)) continue;
    const Reference name(Py_NewRef(key));
    const std::optional<Reading> reading = read_number(Reference(Py_NewRef(value)).get());
    if (!reading) continue;
    if (const stallwatch_name id = intern(name.get()); id != kNoName) publish(id, step, {&*reading, 1}, 1);
    note_advance(Advance::mark);
  }
  if (!tracker.has_begun()) publish_arrivals();
}

// Takes a dict of values and their step.
PyObject* log_values(PyObject*, PyObject* const* args, Py_ssize_t count) {
  if (count == 2 && is_dict(args[0]) && PyLong_Check(args[1])) log_numbers(args[0], PyLong_AsLongLong(args[1]));
  return PyErr_Occurred() != nullptr ? nullptr : raise_if_interrupted(none());
}

bool ignores_logging_methods = false;

// The patch's context is the name of the dict, on the method's object, that the method adds numbers to.
[[gnu::hot]] PyObject* on_logging_method(const FunctionCall& call) {
  if (stallwatch_recording() == 0 || ignores_logging_methods) return call.proceed();
  const Reference values = plain_attribute(call.arguments.at(0), static_cast<PyObject*>(call.patch.context));
  if (!values || !is_dict(values.get())) return call.proceed();
  const Reference earlier(PyDict_Copy(values.get()));
  PyObject* result = earlier ? call.proceed() : nullptr;
  if (result != nullptr) log_numbers(values.get(), tracker.has_begun() ? tracker.position() : -1, earlier.get());
  return raise_if_interrupted(result);
}

// Takes a method, and the name of the dict that it adds to.
PyObject* watch_logging_method(PyObject*, PyObject* args) {
  PyObject* function = nullptr;
  PyObject* attribute = nullptr;
  if (PyArg_ParseTuple(args, "OU", &function, &attribute) == 0) return nullptr;
  return patch_python_function(function, on_logging_method, Py_NewRef(attribute)) ? none() : nullptr;
}

// transformers calls this at the end of each step, with (handler, args, state, control).
[[gnu::hot]] PyObject* on_trainer_step(const FunctionCall& call) {
  if (PyObject* state = call.arguments.at(2); stallwatch_recording() != 0 && state != nullptr) {
    const Reference epoch = plain_attribute(state, keys().epoch);
    const Reference step = plain_attribute(state, keys().global_step);
    if (epoch && PyFloat_CheckExact(epoch.get()) && step && PyLong_CheckExact(step.get())) {
      if (const stallwatch_name name = intern(keys().epoch); name != kNoName)
        send(name, count_in(step.get()), PyFloat_AsDouble(epoch.get()));
      note_advance(Advance::mark);
    }
  }
  return call.proceed();
}

PyObject* watch_trainer_steps(PyObject*, PyObject* function) {
  return patch_python_function(function, on_trainer_step) ? none() : nullptr;
}

PyObject* ignore_logging_methods(PyObject*, PyObject* ignores) {
  ignores_logging_methods = ignores == Py_True;
  return none();
}

}  // namespace

[[gnu::hot]] std::optional<Reading> read_number(PyObject* value) {
  if (const std::optional<Reading> reading = read_without_python(value)) return reading;
  return value != Py_None ? reading_in(ask(Callback::read_number, {value}).get()) : std::nullopt;
}

[[gnu::hot]] steps::Loss read_loss(PyObject* outputs, bool wants_divisor) {
  PyObject* only = !PyTuple_CheckExact(outputs) ? outputs : Py_SIZE(outputs) == 1 ? item_at(outputs, 0) : Py_None;
  steps::Loss loss{.reading = read_without_python(only)};
  if (!loss.reading) {
    const Reference answer = ask(Callback::read_losses, {outputs});
    loss = {reading_in(item_at(answer.get(), 0)), item_at(answer.get(), 1) == Py_True};
  }
  if (wants_divisor && loss.reading) {
    const Reference divisor = ask(Callback::find_divisor, {only});
    loss.divisor = PyFloat_Check(divisor.get()) ? PyFloat_AsDouble(divisor.get()) : 1;
  }
  return loss;
}

[[gnu::hot]] steps::Update read_update(PyObject* optimizer) {
  steps::Update update{.optimizer = identity_of(optimizer)};
  const Reference groups = plain_attribute(optimizer, keys().param_groups);
  const bool has_group = groups && is_list(groups.get()) && Py_SIZE(groups.get()) > 0;
  PyObject* first = has_group ? PyList_GetItem(groups.get(), 0) : Py_None;
  if (const Reference rate(is_dict(first) ? Py_XNewRef(PyDict_GetItem(first, keys().lr)) : nullptr); rate)
    update.learning_rate = read_number(rate.get());
  return update;
}

[[gnu::hot]] void publish_metric(const steps::MetricPoint& point) {
  stallwatch_name name = kNoName;
  if (point.metric != Metric::overflow) {
    const auto index = static_cast<std::size_t>(point.metric);
    stallwatch_name& known = interned_names[index];
    if (known == kNoName) known = stallwatch_intern(kMetricNames[index], std::strlen(kMetricNames[index]));
    name = point.optimizer == 1 ? known : name_later_loss(point);
    if (name == kNoName) return;
  }
  publish(name, point.step, point.parts, point.factor);
}

void publish_arrivals() {
  if (is_waiting) collect_arrivals();
}

std::optional<double> arrived_value(const Reading& reading) {
  if (!reading.is_pending()) return reading.value;
  const std::optional<double> number = copies.value(reading.ticket);
  return number ? std::optional(reading.value * *number) : std::nullopt;
}

void forget_pending_metrics() {
  pending.clear();
  copies.clear();
}

bool add_metrics(PyObject* module) {
  static PyMethodDef functions[] = {{"log_values", method(log_values), METH_FASTCALL},
                                    {"watch_logging_method", watch_logging_method, METH_VARARGS},
                                    {"watch_trainer_steps", watch_trainer_steps, METH_O},
                                    {"ignore_logging_methods", ignore_logging_methods, METH_O},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace stallwatch::native
