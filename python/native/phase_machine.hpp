// Tells which phase a training loop is in from what its thread does. Pure: `Sink` gives the time and takes the events.
//
// Most phases are scopes that a hook opens and closes. Two are inferred:
// - Forward lasts from a model's call to the backward pass, so that it takes in the loss.
// - Evaluation is a round, from one batch to the next, whose model calls lead to no backward pass. That is known only
//   afterwards, so time whose phase is in doubt is kept in a ledger and moved once the loop has shown what it was.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "events/event.hpp"
#include "events/phase.hpp"

namespace stallwatch::native {

// What is known of the loader that a batch comes from.
enum class Feed : std::uint8_t { unknown, training, evaluation, queue };

struct ModelCall {
  bool with_gradients = false;
  bool in_training_mode = true;
  bool is_of_the_trained_model = false;
};

template <class Sink>
class PhaseMachine {
 public:
  void begin() {
    since_ = Sink::now();
    Sink::show(shown_);
  }

  void enter(Phase scope) {
    advance();
    if (scope == Phase::backward || scope == Phase::forward) train();
    if (scope == Phase::backward) started_ = went_backward_ = true;
    if (scope == Phase::backward || scope == Phase::optimizer) in_forward_ = false;
    if (scope == Phase::checkpoint) stop_evaluating();
    push(scope);
  }

  // `scope` is input or worker_start.
  void fetch(Phase scope, Feed feed) {
    advance();
    if (!is_in(Phase::evaluation)) {
      end_round();
      drop(Phase::optimizer);  // left open by a step that raised
      if (feed == Feed::training) stop_evaluating();
      evaluating_ = evaluating_ || feed == Feed::evaluation;
      has_training_batch_ = mid_step_ = feed == Feed::training;
      has_other_batch_ = feed == Feed::unknown || feed == Feed::evaluation;
    }
    push(scope);
  }

  void leave(Phase scope) {
    advance();
    drop(scope);
    update();
  }

  void run_out_of_batches() {
    advance();
    if (!evaluating_ && !started_) settle(Phase::input, Phase::startup);
    doubt_ = {};
    evaluating_ = mid_step_ = has_other_batch_ = false;
    update();
  }

  void call_model(ModelCall call) {
    advance();
    if (is_in(Phase::evaluation)) return;
    if (call.with_gradients && call.in_training_mode) {
      train();
    } else {
      round_ = std::max(round_, Round::looked);
      call_is_evaluation_ = !call.with_gradients && is_apart_from_the_step(call);
      if (call_is_evaluation_) start_evaluating();
    }
    in_call_ = true;
    in_forward_ = in_forward_ || call.with_gradients;
    update();
  }

  // A call with gradients, on a batch from the training loader. Nothing more needs to be known of it.
  void begin_forward() {
    advance();
    train();
    in_forward_ = true;
    update();
  }

  void return_from_model() {
    advance();
    if (std::exchange(call_is_evaluation_, false)) doubt_ = {};
    in_call_ = false;
    update();
  }

  // The call that has just returned was a compiled optimizer, which no hook sees.
  void it_was_the_optimizer(Nanos duration) {
    advance();
    Sink::move(Phase::forward, Phase::optimizer, std::min(duration, doubt_[index_of(Phase::forward)]));
    in_forward_ = false;
    update();
  }

  void end_step() {
    advance();
    steps_that_looked_ = std::exchange(looked_in_step_, false) ? steps_that_looked_ + 1 : 0;
    started_ = true;
    mid_step_ = has_training_batch_ = has_other_batch_ = false;
    if (!evaluating_) doubt_ = {};
    update();
  }

  [[nodiscard]] bool has_called_nothing() const { return round_ == Round::idle; }  // since the last fetch
  [[nodiscard]] bool is_in(Phase scope) const { return (open_ & bit(scope)) != 0; }
  [[nodiscard]] bool has_started() const { return started_; }
  [[nodiscard]] bool is_between_scopes() const { return depth_ == 0 && !in_call_; }
  [[nodiscard]] bool is_in_forward() const { return in_forward_ && round_ == Round::trained; }
  [[nodiscard]] bool has_unused_batch() const { return has_training_batch_ && !went_backward_ && !is_evaluating(); }
  [[nodiscard]] bool is_evaluating() const { return evaluating_ || is_in(Phase::evaluation); }
  [[nodiscard]] bool may_be_evaluating() const { return is_evaluating() || round_ == Round::looked; }
  // Modules that run here are transforms, recomputed layers or a compiler's traces.
  [[nodiscard]] bool ignores_models() const {
    return depth_ > 0 && top() != Phase::optimizer && top() != Phase::evaluation && top() != Phase::forward;
  }

 private:
  enum class Round : std::uint8_t { idle, looked, trained };

  static_assert(kPhases <= 32);
  static constexpr std::uint32_t bit(Phase scope) { return 1U << static_cast<unsigned>(scope); }
  [[nodiscard]] std::span<const Phase> scopes() const { return std::span(scopes_).first(depth_); }
  [[nodiscard]] Phase top() const { return scopes_[depth_ - 1]; }
  [[nodiscard]] Phase gap() const { return started_ ? Phase::other : Phase::startup; }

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
    constexpr int kHabit = 2;
    const bool seems_sure = call.is_of_the_trained_model && (!call.in_training_mode || evaluating_);
    if (seems_sure && !mid_step_) return true;
    looked_in_step_ = looked_in_step_ || !evaluating_;
    return (seems_sure || (!mid_step_ && started_)) && steps_that_looked_ < kHabit;
  }

  void train() {
    stop_evaluating();
    round_ = Round::trained;
    mid_step_ = true;
  }

  void settle(Phase from, Phase to) { Sink::move(from, to, std::exchange(doubt_[index_of(from)], 0)); }

  void start_evaluating() {
    if (!evaluating_ && !has_training_batch_ && round_ == Round::looked) {
      for (const Phase phase : {Phase::input, Phase::worker_start, Phase::forward}) settle(phase, Phase::evaluation);
    }
    doubt_ = {};
    evaluating_ = true;
    in_forward_ = false;
  }

  void stop_evaluating() {
    if (!std::exchange(evaluating_, false)) return;
    for (std::size_t phase = 0; phase < kPhases; ++phase)
      Sink::move(Phase::evaluation, static_cast<Phase>(phase), doubt_[phase]);
  }

  void end_round() {
    // People forget no_grad() and eval().
    if (round_ == Round::trained && has_other_batch_ && started_ && !went_backward_) round_ = Round::looked;
    if (round_ == Round::looked) {
      has_training_batch_ = false;
      start_evaluating();
    } else if (in_forward_ && !evaluating_ && (!started_ || (went_backward_ && !is_in(Phase::optimizer)))) {
      settle(Phase::forward, gap());  // a module that was no model, such as a metric
    }
    if (!evaluating_) doubt_ = {};
    round_ = Round::idle;
    in_forward_ = in_call_ = went_backward_ = false;
  }

  // What the phase is unless the loop is evaluating.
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
    const Nanos now = Sink::now();
    if (is_in_doubt_) doubt_[index_of(underlying_)] += now - since_;
    since_ = now;
  }

  void update() {
    static constexpr std::array kCertain{Phase::recompile, Phase::compile, Phase::checkpoint, Phase::evaluation};
    constexpr std::uint32_t kAnyCertain =
        std::ranges::fold_left(kCertain, 0U, [](std::uint32_t mask, Phase scope) { return mask | bit(scope); });
    is_in_doubt_ = (open_ & kAnyCertain) == 0;
    underlying_ = underlying();
    Phase phase = evaluating_ ? Phase::evaluation : underlying_;
    if (!is_in_doubt_) phase = *std::ranges::find_if(kCertain, [&](Phase scope) { return is_in(scope); });
    if (phase == Phase::backward) doubt_ = {};
    if (phase != std::exchange(shown_, phase)) Sink::show(phase);
  }

  std::array<Phase, 16> scopes_{};
  std::size_t depth_ = 0;
  std::uint32_t open_ = 0;  // a bit for each of those
  Phase shown_ = Phase::startup;
  Phase underlying_ = Phase::startup;
  Nanos since_ = 0;
  std::array<Nanos, kPhases> doubt_{};  // by underlying phase
  bool is_in_doubt_ = true;
  Round round_ = Round::idle;
  bool started_ = false;
  bool evaluating_ = false;
  bool in_call_ = false;
  bool call_is_evaluation_ = false;
  bool in_forward_ = false;
  bool mid_step_ = false;
  bool has_training_batch_ = false;
  bool has_other_batch_ = false;
  bool went_backward_ = false;  // in this round
  bool looked_in_step_ = false;
  int steps_that_looked_ = 0;  // in a row
};

}  // namespace stallwatch::native
