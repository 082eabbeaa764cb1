// This process's step tracker, and the host that connects it to the probe and to hooks/training.
//
// Between two of a model's operators the caches are cold, and a line of Python costs a microsecond. So the hooks of
// every step are in C++, and Python is asked only about what is rare.
#pragma once

#include <bit>

#include "calls.hpp"
#include "hook_clock.hpp"
#include "steps/step_tracker.hpp"
#include "waits.hpp"

namespace stallwatch::native {

// The functions of hooks/training that C++ calls. Each has this name there, and is marked with `@callback`.
enum class Callback : std::uint8_t {
  become_trainer,
  look_at_model,
  look_at_backward,
  backward_raised,
  review_progress,
  model_is_in_training_mode,
  gradients_were_dropped,
  parameter_version,
  first_optimizer,
  describe_tensor,
  read_number,
  read_losses,
  read_copy,
  find_divisor,
  look_at_first_batch,
  describe_training_loader,
  describe_loader,
  mark_exchange,
  record_in_graph,
  pass_step_edge,
  check_profile,
  begin_annotation,
  end_annotation,
  look_at_jit_call,
  begin_read,
  end_read,
};

// Gives None for a callback that is missing or has failed. The hook must return through `raise_if_interrupted`.
Reference ask(Callback callback, std::initializer_list<PyObject*> arguments = {});

inline steps::Identity identity_of(const PyObject* object) { return reinterpret_cast<steps::Identity>(object); }

// One thread at a time runs the loop.
inline constinit const void* loop_thread = nullptr;
inline bool is_loop_thread() { return loop_thread == __builtin_thread_pointer(); }

// src/steps/host.hpp describes these members.
struct ProbeHost : steps::Host {
  static Nanos now() { return hook_time(); }
  static void enter(Phase phase);
  static void move(Phase from, Phase to, Nanos time);
  static void enter_on_autograd_thread(Phase phase);
  static void prepare_step(std::optional<double> steps_in_epoch);
  static void end_step(const steps::Step& step);
  static void publish(const steps::MetricPoint& point);
  static void train_on(const steps::LoaderPass& pass, const steps::LoaderPass* before);
  static void train_also_on(const steps::LoaderPass& pass);

  static steps::Caller caller() {
    if (is_loop_thread()) return steps::Caller::loop;
    return this_thread.is_pythons ? steps::Caller::other : steps::Caller::native;
  }
  static void collect_readings();
  static std::optional<double> value_of(const steps::Reading& reading);
  static bool model_is_in_training_mode();
  static bool gradients_were_dropped();
  static std::int64_t parameter_version();
  static steps::Update compiled_update();
};

// It is never destroyed, since hooks run until the process has gone.
extern steps::StepTracker<ProbeHost>& tracker;

// Counts events, and picks the first, second, fourth, eighth and so on for a closer look.
class Backoff {
 public:
  bool is_due() { return std::has_single_bit(++count_); }
  [[nodiscard]] bool is_first() const { return count_ == 1; }

 private:
  std::uint64_t count_ = 0;
};

// What the hooks remember beside the tracker. It starts afresh with it, after a fork or for a new recording.
struct HookState {
  Backoff backward_passes;
  Backoff calls_outside_training;
  int measured_calls = 0;  // These are calls outside training whose padding has been looked for.
  bool knows_model = false;
  bool has_jitted_steps = false;  // torch's profiler cannot see them.
  bool is_capturing_graph = false;
  bool reports_step_edges = false;  // A profile is wanted or under way.
  bool is_profiling = false;
  bool step_has_paused = false;  // It has evaluated, saved, compiled or started workers, so it is no usual step.
};
inline constinit HookState hook_state;

// Adds a batch that has a padding count to the settings `padding_pct` and `trimmable_pct`.
void note_padding(const steps::BatchSize& size);

// Has the device time each phase too. It returns false if that cannot be done.
bool time_phases_on(void* stream);

// Ends the model call that is open on this thread, if there is one.
void abandon_model_call();

}  // namespace stallwatch::native
