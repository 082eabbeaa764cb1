// The part of the step tracker that tells which phase the loop's thread is in. The phases add up to the wall time.
//
// Most phases are scopes that a source opens and closes. Two are inferred:
// - Forward lasts from a model's call to the backward pass, so that it takes in the loss.
// - Evaluation is an iteration, from one batch to the next, whose model calls lead to no backward pass. That is known
//   only afterwards, so time whose phase is still provisional is summed, and moved once the loop has shown what it was.
//   In reinforcement learning, a loop that has no loader of training data makes it by such calls, so they count as
//   input.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "steps/loader_pass.hpp"

namespace stallwatch::steps {

struct ModelCall {
  bool with_gradients = false;
  bool in_training_mode = true;
  bool is_of_the_trained_model = false;
};

template <class Surroundings>
class PhaseTracker {
 public:
  explicit PhaseTracker(Surroundings& host) : host_(host) {}

  void begin(bool is_warm) {
    since_ = host_.now();
    started_ = started_ || is_warm;
    current_ = underlying_ = gap();
    host_.enter(current_);
  }

  void expect_rollouts() { has_rollouts_ = true; }

  void enter(Phase scope) {
    advance();
    if (scope == Phase::backward || scope == Phase::forward) train();
    if (scope == Phase::backward) started_ = went_backward_ = true;
    if (scope == Phase::backward || scope == Phase::optimizer) in_forward_ = false;
    if (scope == Phase::checkpoint) stop_evaluating();
    push(scope);
  }

  // A fetch begins the next iteration. `scope` is input or worker_start.
  void fetch(Phase scope, BatchUse use) {
    advance();
    if (!is_in(Phase::evaluation)) {
      end_iteration();
      drop(Phase::optimizer);  // An update that raised has left it open.
      if (use == BatchUse::training) {
        stop_evaluating();
        has_rollouts_ = false;
      }
      if (use == BatchUse::evaluation) {
        evaluating_ = true;
        inference_phase_ = Phase::evaluation;
      }
      has_training_batch_ = mid_step_ = use == BatchUse::training;
      has_other_batch_ = use == BatchUse::unknown || use == BatchUse::evaluation;
    }
    push(scope);
  }

  void leave(Phase scope) {
    advance();
    drop(scope);
    update();
    if (scope == Phase::backward && autograd_.since != 0) settle_autograd_thread();
  }

  // The autograd thread's events are apart from the loop's, so its phases are summed here and moved when the pass ends.
  void switch_autograd_thread(Phase scope) {
    advance_autograd_thread();
    autograd_.phase = scope == Phase::other_exchange ? Phase::backward_exchange : scope;
    host_.enter_on_autograd_thread(autograd_.phase);
  }

  void run_out_of_batches() {
    advance();
    if (!evaluating_ && !started_) settle(Phase::input, Phase::startup);
    provisional_ns_ = {};
    evaluating_ = mid_step_ = has_other_batch_ = false;
    update();
  }

  void call_model(ModelCall call) {
    advance();
    if (is_in(Phase::evaluation)) return;
    if (call.with_gradients && call.in_training_mode) {
      train();
    } else {
      iteration_ = std::max(iteration_, Iteration::inferred);
      call_is_evaluation_ = !call.with_gradients && is_apart_from_the_step(call);
      if (call_is_evaluation_) start_evaluating();
    }
    in_call_ = true;
    in_forward_ = in_forward_ || call.with_gradients;
    update();
  }

  // This stands for `call_model` where the call is known to train, and needs no `return_from_model`.
  void begin_forward() {
    advance();
    train();
    in_forward_ = true;
    update();
  }

  void return_from_model() {
    advance();
    if (std::exchange(call_is_evaluation_, false)) provisional_ns_ = {};
    in_call_ = false;
    update();
  }

  // The call that has just returned was a compiled optimizer, which no hook sees.
  void count_call_as_optimizer(Nanos duration) {
    advance();
    host_.move(Phase::forward, Phase::optimizer, std::min(duration, provisional_ns_[index_of(Phase::forward)]));
    in_forward_ = false;
    update();
  }

  // The time outside every scope since the step ended, or since the last such call, has turned out to be this phase's.
  void count_rest_as(Phase phase) {
    advance();
    settle(Phase::other, phase);
  }

  // The latest stretch of this length, which lies within the current phase, was that phase's.
  void count_latest_as(Phase phase, Nanos length) {
    advance();
    Nanos& provisional = provisional_ns_[index_of(current_)];
    provisional -= std::min(provisional, length);
    host_.move(current_, phase, length);
  }

  void end_step() {
    advance();
    steps_with_inference_ = std::exchange(inferred_in_step_, false) ? steps_with_inference_ + 1 : 0;
    started_ = true;
    mid_step_ = has_training_batch_ = has_other_batch_ = false;
    if (!evaluating_) provisional_ns_ = {};
    update();
  }

  // This is the time of the latest event.
  [[nodiscard]] Nanos time() const { return since_; }
  // No model has been called since the last fetch.
  [[nodiscard]] bool has_called_nothing() const { return iteration_ == Iteration::idle; }
  [[nodiscard]] bool is_in(Phase scope) const { return (open_ & bit(scope)) != 0; }
  [[nodiscard]] bool has_started() const { return started_; }
  [[nodiscard]] bool is_between_scopes() const { return depth_ == 0 && !in_call_; }
  [[nodiscard]] bool is_in_forward() const { return in_forward_ && iteration_ == Iteration::trained; }
  [[nodiscard]] bool has_unused_batch() const { return has_training_batch_ && !went_backward_ && !is_evaluating(); }
  [[nodiscard]] bool is_evaluating() const { return evaluating_ || is_in(Phase::evaluation); }
  [[nodiscard]] bool may_be_evaluating() const { return is_evaluating() || iteration_ == Iteration::inferred; }
  // Modules that run here are transforms, recomputed layers or a compiler's traces.
  [[nodiscard]] bool ignores_models() const {
    return depth_ > 0 && top() != Phase::optimizer && top() != Phase::evaluation && top() != Phase::forward;
  }

 private:
  // What the models have done since the last fetch.
  enum class Iteration : std::uint8_t { idle, inferred, trained };

  struct AutogradThread {
    Nanos since = 0;
    Phase phase = Phase::backward;
    Nanos optimizer_ns = 0;
    Nanos exchange_ns = 0;
  };

  static_assert(kPhases <= 32);
  static constexpr std::uint32_t bit(Phase scope) { return 1U << static_cast<unsigned>(scope); }
  [[nodiscard]] std::span<const Phase> scopes() const { return std::span(scopes_).first(depth_); }
  [[nodiscard]] Phase top() const { return scopes_[depth_ - 1]; }
  [[nodiscard]] Phase gap() const { return started_ ? Phase::other : Phase::startup; }

  void advance_autograd_thread() {
    const Nanos now = host_.now();
    if (autograd_.phase == Phase::optimizer) autograd_.optimizer_ns += now - autograd_.since;
    if (autograd_.phase == Phase::backward_exchange) autograd_.exchange_ns += now - autograd_.since;
    autograd_.since = now;
  }

  void settle_autograd_thread() {
    advance_autograd_thread();
    host_.move(Phase::backward, Phase::optimizer, autograd_.optimizer_ns);
    host_.move(Phase::backward, Phase::backward_exchange, autograd_.exchange_ns);
    autograd_ = {};
  }

  void push(Phase scope) {
    if (depth_ < scopes_.size()) open_ |= bit(scopes_[depth_++] = scope);
    update();
  }

  void drop(Phase scope) {
    if (!is_in(scope)) return;
    depth_ -= std::ranges::find_last(scopes(), scope).size();
    open_ = 0;
    for (const Phase outer : scopes()) open_ |= bit(outer);
  }

  // A model that runs without gradients in step after step, as a teacher or a GAN's generator does, is a part of the
  // step.
  bool is_apart_from_the_step(ModelCall call) {
    constexpr int kStepsToBeUsual = 2;
    const bool seems_sure = call.is_of_the_trained_model && (!call.in_training_mode || evaluating_);
    if (seems_sure && !mid_step_) return true;
    inferred_in_step_ = inferred_in_step_ || !evaluating_;
    return (seems_sure || (!mid_step_ && started_)) && steps_with_inference_ < kStepsToBeUsual;
  }

  void train() {
    stop_evaluating();
    iteration_ = Iteration::trained;
    mid_step_ = true;
  }

  void settle(Phase from, Phase to) { host_.move(from, to, std::exchange(provisional_ns_[index_of(from)], 0)); }

  void start_evaluating() {
    if (!evaluating_) inference_phase_ = has_rollouts_ && !has_other_batch_ ? Phase::input : Phase::evaluation;
    if (!evaluating_ && !has_training_batch_ && iteration_ == Iteration::inferred) {
      for (const Phase phase : {Phase::input, Phase::worker_start, Phase::forward}) settle(phase, inference_phase_);
    }
    provisional_ns_ = {};
    evaluating_ = true;
    in_forward_ = false;
  }

  void stop_evaluating() {
    if (!std::exchange(evaluating_, false)) return;
    for (std::size_t phase = 0; phase < kPhases; ++phase)
      host_.move(inference_phase_, static_cast<Phase>(phase), provisional_ns_[phase]);
  }

  void end_iteration() {
    // People forget no_grad() and eval().
    if (iteration_ == Iteration::trained && has_other_batch_ && started_ && !went_backward_)
      iteration_ = Iteration::inferred;
    if (iteration_ == Iteration::inferred) {
      has_training_batch_ = false;
      start_evaluating();
    } else if (in_forward_ && !evaluating_ && (!started_ || (went_backward_ && !is_in(Phase::optimizer)))) {
      settle(Phase::forward, gap());  // The module was no model, but something like a metric.
    }
    if (!evaluating_) provisional_ns_ = {};
    iteration_ = Iteration::idle;
    in_forward_ = in_call_ = went_backward_ = false;
  }

  // This is the phase unless the loop is evaluating.
  [[nodiscard]] Phase underlying() const {
    Phase phase = gap();
    bool collecting = false;
    bool exchanging = false;
    for (const Phase scope : scopes()) {
      collecting = collecting || scope == Phase::gc;
      exchanging = exchanging || scope == Phase::other_exchange;
      if (scope != Phase::gc && scope != Phase::other_exchange) phase = scope;
    }
    if ((in_forward_ || in_call_) && (phase == gap() || phase == Phase::optimizer)) phase = Phase::forward;
    if (!started_) return phase;
    if (collecting) return Phase::gc;
    if (!exchanging) return phase;
    if (phase == Phase::forward) return Phase::forward_exchange;
    return phase == Phase::backward ? Phase::backward_exchange : Phase::other_exchange;
  }

  void advance() {
    const Nanos now = host_.now();
    if (is_provisional_) provisional_ns_[index_of(underlying_)] += now - since_;
    since_ = now;
  }

  void update() {
    static constexpr std::array kCertain{Phase::recompile, Phase::compile, Phase::checkpoint, Phase::evaluation};
    constexpr std::uint32_t kAnyCertain =
        std::ranges::fold_left(kCertain, 0U, [](std::uint32_t mask, Phase scope) { return mask | bit(scope); });
    is_provisional_ = (open_ & kAnyCertain) == 0;
    underlying_ = underlying();
    Phase phase = evaluating_ ? inference_phase_ : underlying_;
    if (!is_provisional_) phase = *std::ranges::find_if(kCertain, [&](Phase scope) { return is_in(scope); });
    if (phase == Phase::backward) provisional_ns_ = {};
    if (phase != std::exchange(current_, phase)) host_.enter(phase);
  }

  Surroundings& host_;
  std::array<Phase, 16> scopes_{};
  std::size_t depth_ = 0;
  std::uint32_t open_ = 0;  // It has a bit for each open scope.
  Phase current_ = Phase::startup;
  Phase underlying_ = Phase::startup;
  Nanos since_ = 0;
  std::array<Nanos, kPhases> provisional_ns_{};  // It is indexed by the underlying phase.
  bool is_provisional_ = true;
  Iteration iteration_ = Iteration::idle;
  bool started_ = false;
  bool evaluating_ = false;
  Phase inference_phase_ = Phase::evaluation;  // This is the phase while `evaluating_` holds.
  bool has_rollouts_ = false;
  bool in_call_ = false;
  bool call_is_evaluation_ = false;
  bool in_forward_ = false;
  bool mid_step_ = false;
  bool has_training_batch_ = false;
  bool has_other_batch_ = false;
  bool went_backward_ = false;  // It describes this iteration.
  bool inferred_in_step_ = false;
  int steps_with_inference_ = 0;  // It counts steps in a row.
  AutogradThread autograd_;
};

}  // namespace stallwatch::steps
