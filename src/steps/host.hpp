// What the step tracker tells and asks its surroundings: a framework's hooks, an imported trace, or a test.
#pragma once

#include <optional>
#include <span>

#include "events/event.hpp"
#include "events/phase.hpp"
#include "steps/batch_size.hpp"

namespace stallwatch::steps {

// Tells one of the job's objects from another while both are alive, as an address does.
using Identity = std::uintptr_t;

// A number, or one that is still being copied from a device. The second kind stands for `value` times the number that
// will arrive under `ticket`.
struct Reading {
  double value = 0;
  std::uint64_t ticket = 0;

  [[nodiscard]] bool is_pending() const { return ticket != 0; }
};

enum class Metric : std::uint8_t {
  loss,
  loss_elements,  // This is the mean of a tensor that has more than one number for each sample.
  eval_loss,
  learning_rate,
  gradient_norm,
  epoch,
  overflow,  // If it is not 0, the step that has just been counted was skipped.
};

// A metric's value at a step is the sum of the parts, times the factor.
struct MetricPoint {
  Metric metric{};
  std::int64_t step = 0;
  std::span<const Reading> parts;
  double factor = 1;
  std::size_t optimizer = 1;  // A loss belongs to the step's first optimizer, to its second, and so on.
};

struct Step {
  std::int64_t index = 0;  // The first step is 1, and a resumed run goes on from its checkpoint's.
  Nanos begin = 0;         // A step begins where the one before it ended.
  Nanos end = 0;
  BatchSize size;
  bool skipped = false;
};

// One call of an optimizer.
struct Update {
  Identity optimizer = 0;
  std::optional<Reading> learning_rate;
  std::optional<Reading> overflow;  // A fused optimizer leaves the parameters alone if this is not 0.
  bool skipped = false;
};

// The thread that an event comes from. A device's backward pass runs its hooks on a native thread, the autograd thread.
enum class Caller : std::uint8_t { loop, native, other };

struct LoaderPass;

// A host derives from this, adds `Nanos now()`, and hides the members that it has a use for. The calls are not virtual,
// because between a model's operators the caches are cold and each indirect call is a miss.
struct Host {
  // The loop is in this phase from now on.
  static void enter(Phase) {}
  // Time that was counted to one phase has turned out to belong to another.
  static void move(Phase /*from*/, Phase /*to*/, Nanos) {}
  // The autograd thread is in this phase. Its time is moved when the backward pass ends.
  static void enter_on_autograd_thread(Phase) {}
  // A step is about to be counted, so this is the last chance to correct the position.
  static void prepare_step(std::optional<double> /*steps_in_epoch*/) {}
  static void end_step(const Step&) {}
  static void publish(const MetricPoint&) {}
  // Training has moved to another loader. `before` is null for the first.
  static void train_on(const LoaderPass&, const LoaderPass* /*before*/) {}
  // A loader with more workers than the training loader gives batches to the same steps.
  static void train_also_on(const LoaderPass&) {}

  static Caller caller() { return Caller::loop; }
  static void collect_readings() {}
  // It is empty until the reading has arrived and been collected. Like `publish`, it must let no other call in.
  static std::optional<double> value_of(const Reading& reading) { return reading.value; }
  static bool model_is_in_training_mode() { return true; }
  static bool gradients_were_dropped() { return false; }
  // It differs after each update, and is the only sign of an optimizer that is compiled.
  static std::int64_t parameter_version() { return 0; }
  static Update compiled_update() { return {}; }
};

}  // namespace stallwatch::steps
