// Works out a training loop's steps, phases and metrics from what happens in it. It knows no framework.
//
// A source calls one method for each event: a batch is fetched, a model is called, a backward pass runs, an optimizer
// updates, code is compiled. The results go to the host, whose members steps/host.hpp describes. Calls may come from
// any thread, one at a time. A host may let other calls in while it answers, so no iterator is held across a question.
// docs/training.md has the rules in the user's terms.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "steps/loader_pass.hpp"
#include "steps/losses.hpp"
#include "steps/phase_tracker.hpp"

namespace stallwatch::steps {

struct Backward {
  Identity loss = 0;        // It is 0 if the pass starts from no tensor.
  bool accumulates = true;  // It is false for a pass that only returns gradients.
};

template <class Surroundings>
class StepTracker {
 public:
  using Pass = std::shared_ptr<LoaderPass>;

  explicit StepTracker(Surroundings& host) : host_(host), phases_(host) {}

  // The process has begun to train. With `is_warm`, its start-up came before the record.
  void begin(bool is_warm = false) {
    has_begun_ = true;
    phases_.begin(is_warm);
    step_began_ = phases_.time();
  }

  // --- Scopes, such as a checkpoint or a framework's evaluation. Those of other threads are ignored.

  void enter(Phase scope) {
    if (host_.caller() == Caller::loop) return phases_.enter(scope);
    if (is_on_autograd_thread()) phases_.switch_autograd_thread(scope);
  }

  void leave(Phase scope) {
    if (host_.caller() == Caller::loop) return phases_.leave(scope);
    if (is_on_autograd_thread()) phases_.switch_autograd_thread(Phase::backward);
  }

  // `is_repeat` says that this code has been compiled before. A loop that compiles in step after step is recompiling
  // too, even if its code is new each time.
  void begin_compile(bool is_repeat) {
    constexpr int kStepsOfWarmUp = 2;
    if (!watches_parameters()) parameter_version_ = host_.parameter_version();
    has_compiled_ = is_compiling_ = compiled_in_step_ = true;
    sees_updates_ = false;
    enter(is_repeat || steps_that_compiled_ >= kStepsOfWarmUp ? Phase::recompile : Phase::compile);
  }

  void end_compile() {
    is_compiling_ = false;
    leave(Phase::recompile);
    leave(Phase::compile);
  }

  // --- Batches.

  // A pass over a loader begins, or begins again on the same workers.
  void begin_pass(LoaderPass& pass, bool with_gradients) {
    pass.use = guess_use(pass, with_gradients);
    pass.length = pass.loader->length;
    pass.fetched = pass.used = pass.epochs_before = 0;
    pass.unused = {};
  }

  // The loop waits for the loader to start or reset its workers. `leave(scope)` ends the wait.
  void wait_for_loader(const LoaderPass& pass, Phase scope) {
    if (host_.caller() == Caller::loop) phases_.fetch(scope, pass.use);
  }

  // A wait for a queue outside every other phase is a wait for input, as behind a prefetching thread. If this returns
  // true, `leave(Phase::input)` ends it.
  bool wait_for_queue() {
    if (host_.caller() != Caller::loop || !phases_.is_between_scopes()) return false;
    phases_.fetch(Phase::input, BatchUse::queue);
    return true;
  }

  void begin_fetch(const Pass& pass) {
    if (host_.caller() != Caller::loop) return;
    // Batches from two loaders with no model call between them go to one step, as with zip().
    if (has_unused_batches_ && latest_ != pass && phases_.has_called_nothing() &&
        latest_->use != BatchUse::evaluation && !std::ranges::contains(companions_, latest_)) {
      if (companions_.size() == kMostCompanions) companions_.erase(companions_.begin());
      companions_.push_back(latest_);
    }
    phases_.fetch(pass->fetch_phase(), pass->use);
  }

  // The fetch has ended, with or without a batch.
  void end_fetch(LoaderPass& pass) {
    leave(pass.fetch_phase());
    pass.is_starting_workers = false;
  }

  void add_batch(const Pass& pass, const BatchSize& size) {
    ++pass->fetched;
    pass->unused += size;
    if (host_.caller() != Caller::loop && pass->use == BatchUse::evaluation) return;
    has_unused_batches_ = true;
    if (latest_ != pass) latest_ = pass;
  }

  // The loader has no more batches.
  void end_pass(const Pass& pass) {
    companions_.clear();
    Loader& loader = *pass->loader;
    loader.length = pass->fetched;
    if (pass->used == 0 && loader.use == BatchUse::unknown && has_gone_backward_) loader.use = BatchUse::evaluation;
    if (pass->used == 0 && latest_ == pass) has_unused_batches_ = false;
    if (host_.caller() == Caller::loop) phases_.run_out_of_batches();
  }

  // --- Models. Their calls go to `phases()`.

  // With no loader, the model's input stands in for the batch.
  [[nodiscard]] bool wants_model_input() const { return training_ == nullptr; }
  void set_model_input(const BatchSize& size) { model_input_ = size; }

  void add_loss_call(const LossCall& call) { evaluation_loss_.add(call, phases_.is_evaluating()); }
  void add_unreadable_loss_call() { evaluation_loss_.give_up(); }

  // --- Backward passes. Each `read` takes whether the divisor is wanted, and returns a Loss.

  void scale_loss(const auto& read) { loss_.scale(read(wants_divisor())); }
  [[nodiscard]] StepLoss& loss() { return loss_; }

  // A pass inside another, as with activation checkpointing, or inside the compiler, is none of the loop's.
  [[nodiscard]] bool ignores_backward() const { return is_compiling_ || phases_.is_in(Phase::backward); }

  void begin_backward(const Backward& pass, const auto& read) {
    has_gone_backward_ = true;
    finish_evaluation();
    if (loss_.has_whole_step()) host_.collect_readings();
    if (loss_.keep_abandoned_step([&](Reading part) { return host_.value_of(part); })) finish_loss(position_ + 1);
    if (parameters_have_changed() && passes_ > 0 && !updated_since_backward_) count_update(host_.compiled_update());
    updated_since_backward_ = false;
    use_batches();
    // An adversarial attack makes a pass over the batch, and drops its gradients before the real one.
    if (loss_.has_parts() && batches_ == 1 && host_.gradients_were_dropped()) loss_.discard_parts();
    const bool repeats_a_closure = ++passes_ > 1 && phases_.is_in(Phase::optimizer);
    if (training_ == nullptr && pass.accumulates && !repeats_a_closure) size_ += model_input_;
    pass_trains_ = pass.accumulates && pass.loss != 0;
    if (pass_trains_) {
      loss_.add(pass.loss, has_compiled_, [&] { return read(wants_divisor()); });
    } else if (pass.loss != 0) {
      loss_.add_fallback([&] { return read(false); });
    }
    enter(Phase::backward);
  }

  void end_backward(bool succeeded) {
    leave(Phase::backward);
    if (!succeeded) return;
    if (update_in_backward_) {
      end_step(*std::exchange(update_in_backward_, std::nullopt));
    } else if (pass_trains_ && !has_optimizer_) {
      end_step();
    }
  }

  void add_gradient_norm(Reading norm) { publish_one(Metric::gradient_norm, position_ + 1, norm); }

  // --- Optimizers.

  // While the job has no optimizer, each backward pass is a step.
  void set_has_optimizer(bool has_optimizer) {
    has_optimizer_ = has_optimizer;
    updated_.clear();
  }

  void begin_update(Identity optimizer) {
    has_optimizer_ = true;
    if (std::ranges::contains(updating_, optimizer)) {
      leave(Phase::optimizer);  // Its last update raised, or it is calling its base class.
    } else {
      updating_.push_back(optimizer);
    }
    enter(Phase::optimizer);
  }

  void end_update(const Update& update) {
    if (std::erase(updating_, update.optimizer) == 0) return;
    leave(Phase::optimizer);
    sees_updates_ = true;
    if (group_depth_ == 0) return count_update(update);
    group_has_updated_ = true;
    group_overflow_ = update.overflow;
  }

  // The updates inside a group count as the one that ends it. A loss scaler's step is a group, and so is DeepSpeed's,
  // which calls its optimizer once for each parameter group.
  void begin_update_group() {
    if (group_depth_++ > 0) return;
    has_optimizer_ = true;
    group_has_updated_ = false;
    group_overflow_.reset();
    enter(Phase::optimizer);
  }

  [[nodiscard]] bool is_in_update_group() const { return group_depth_ > 0; }
  [[nodiscard]] bool group_has_updated() { return group_has_updated_ || parameters_have_changed(); }

  // `update` is empty if the group raised.
  void end_update_group(std::optional<Update> update) {
    if (group_depth_ == 0) return;
    if (--group_depth_ > 0) return;
    // An update that raised inside the group has left its scope open.
    if (!update && !updating_.empty()) updating_.pop_back(), leave(Phase::optimizer);
    leave(Phase::optimizer);
    if (!update) return;
    update->overflow = group_overflow_;
    count_update(*update);
  }

  // --- Steps.

  // A source that marks its own steps calls this, and reports no updates.
  void end_step(const Update& update = {}) {
    const Pass pass = training_;
    if (pass) count_replayed_batches(*pass);
    const bool is_of_one_batch = pass && batches_ == 1;
    const bool knows_epoch = pass && pass->length > 0 && batches_ > 0;
    host_.prepare_step(knows_epoch ? std::optional(ratio(pass->length, batches_)) : std::nullopt);
    phases_.end_step();
    const bool is_overflow_pending = update.overflow && update.overflow->is_pending();
    const bool has_overflowed = update.overflow && !is_overflow_pending && update.overflow->value != 0;
    passes_ = batches_ = 0;
    steps_that_compiled_ = std::exchange(compiled_in_step_, false) ? steps_that_compiled_ + 1 : 0;
    host_.end_step({.index = ++position_,
                    .begin = std::exchange(step_began_, phases_.time()),
                    .end = phases_.time(),
                    .size = std::exchange(size_, {}),
                    .skipped = update.skipped || has_overflowed});
    if (is_overflow_pending && !update.skipped) publish_one(Metric::overflow, position_, *update.overflow);
    if (pass) publish_epoch(*pass);
    if (update.learning_rate) publish_one(Metric::learning_rate, position_, *update.learning_rate);
    finish_loss(position_, is_of_one_batch);
  }

  // One call has done the forward pass, the backward pass and the update. Such functions share a step as optimizers do.
  void end_fused_update(Identity function, const BatchSize& size) {
    use_batches();
    if (training_ == nullptr && size_.samples == 0) size_ = size;
    count_update({.optimizer = function});
  }

  // The job or the record is ending.
  void finish() {
    if (passes_ > 0 && parameters_have_changed()) count_update(host_.compiled_update());
    finish_evaluation();
  }

  // The position counts the steps made so far, with those before a resume.
  [[nodiscard]] std::int64_t position() const { return position_; }
  void set_position(std::int64_t position) { position_ = position; }

  [[nodiscard]] PhaseTracker<Surroundings>& phases() { return phases_; }
  // It is null until a loader's batch has led to a backward pass.
  [[nodiscard]] LoaderPass* training_pass() const { return training_.get(); }
  [[nodiscard]] bool has_begun() const { return has_begun_; }
  [[nodiscard]] bool has_published(Metric metric) const { return (published_ & bit(metric)) != 0; }
  [[nodiscard]] bool is_compiling() const { return is_compiling_; }
  // An optimizer may be compiled, and so unseen, until one has been seen since the last compile.
  [[nodiscard]] bool watches_parameters() const { return has_compiled_ && !sees_updates_; }
  [[nodiscard]] bool is_on_autograd_thread() const {
    return phases_.is_in(Phase::backward) && host_.caller() == Caller::native;
  }

 private:
  static constexpr std::size_t kMostCompanions = 64;

  static constexpr unsigned bit(Metric metric) { return 1U << static_cast<unsigned>(metric); }
  static double ratio(std::int64_t part, std::int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  }

  BatchUse guess_use(const LoaderPass& pass, bool with_gradients) {
    if (!has_begun_) return BatchUse::unknown;
    if (phases_.is_in(Phase::evaluation) || !with_gradients) return BatchUse::evaluation;
    if (pass.loader->use != BatchUse::unknown || !training_ || training_->dataset == pass.dataset)
      return pass.loader->use;
    return trains_in_training_mode_ && !host_.model_is_in_training_mode() ? BatchUse::evaluation : BatchUse::unknown;
  }

  // The first batches of the latest pass have led to a backward pass.
  [[gnu::cold]] void begin_epoch() {
    const Pass pass = latest_;
    const Pass before = std::exchange(training_, pass);
    pass->epochs_before = before ? std::max(static_cast<std::int64_t>(std::ceil(epoch_)), epochs_begun_) : 0;
    epochs_begun_ = pass->epochs_before + 1;
    pass->use = pass->loader->use = BatchUse::training;
    trains_in_training_mode_ = host_.model_is_in_training_mode();
    if (!before || before->loader != pass->loader) host_.train_on(*pass, before.get());
  }

  void use_batches() {
    if (has_unused_batches_ && latest_->used == 0) begin_epoch();
    while (!companions_.empty()) {
      const Pass pass = std::move(companions_.back());
      companions_.pop_back();
      if (pass->used == 0 && training_ && pass->workers > training_->workers) host_.train_also_on(*pass);
      pass->use = pass->loader->use = BatchUse::training;
      pass->used = pass->fetched;
      size_ += std::exchange(pass->unused, {});
    }
    if (!std::exchange(has_unused_batches_, false)) return;
    batches_ += latest_->fetched - std::exchange(latest_->used, latest_->fetched);
    size_ += std::exchange(latest_->unused, {});
  }

  // itertools.cycle gives batches again without the loader, and they are taken to be like the last. A single step with
  // no batch is only the end of a loader that fetches ahead.
  void count_replayed_batches(LoaderPass& pass) {
    steps_without_batch_ = batches_ > 0 ? 0 : steps_without_batch_ + 1;
    if (batches_ > 0 && (pass.used != pass.length || usual_batches_ == 0)) {
      usual_batches_ = batches_;
      usual_size_ = size_;
    } else if (steps_without_batch_ > 1) {
      size_ = usual_size_;
      const bool makes_up_for_the_first = steps_without_batch_ == 2;
      if (makes_up_for_the_first) size_ += usual_size_;
      pass.fetched = pass.used += (makes_up_for_the_first ? 2 : 1) * usual_batches_;
    }
  }

  // Optimizers that each update once, in turn or one inside another, make one step, which ends with the first of them.
  void count_update(const Update& update) {
    updated_since_backward_ = true;
    const bool is_step = updated_.empty() || std::ranges::contains(updated_, update.optimizer);
    if (is_step) updated_.clear();
    updated_.push_back(update.optimizer);
    if (phases_.is_in(Phase::backward)) {
      if (is_step) update_in_backward_ = update;
    } else if (is_step) {
      end_step(update);
    } else {
      finish_loss(position_, false, updated_.size());
    }
  }

  bool parameters_have_changed() {
    if (!watches_parameters()) return false;
    const std::int64_t version = host_.parameter_version();
    return version != std::exchange(parameter_version_, version);
  }

  [[nodiscard]] bool wants_divisor() const {
    return loss_.wants_divisor(training_ && training_->fetched == training_->length);
  }

  void publish(const MetricPoint& point) {
    published_ |= bit(point.metric);
    host_.publish(point);
  }

  void publish_one(Metric metric, std::int64_t step, const Reading& reading) {
    publish({.metric = metric, .step = step, .parts = {&reading, 1}});
  }

  void finish_loss(std::int64_t step, bool is_of_one_batch = false, std::size_t optimizer = 1) {
    loss_.finish(is_of_one_batch, [&](MetricPoint point) {
      point.step = step;
      point.optimizer = optimizer;
      publish(point);
    });
  }

  void finish_evaluation() {
    evaluation_loss_.finish([&](MetricPoint point) {
      point.step = position_;
      publish(point);
    });
  }

  // The epoch is published to a hundredth, which spares a long run a point for each step.
  void publish_epoch(const LoaderPass& pass) {
    const double epoch =
        static_cast<double>(pass.epochs_before) + (pass.length > 0 ? ratio(pass.used, pass.length) : 0);
    const auto hundredths = [](double value) { return static_cast<std::int64_t>(100 * value); };
    if (hundredths(epoch) != hundredths(std::exchange(epoch_, epoch))) publish_one(Metric::epoch, position_, {epoch});
  }

  Surroundings& host_;
  PhaseTracker<Surroundings> phases_;
  StepLoss loss_;
  EvaluationLoss evaluation_loss_;
  std::int64_t position_ = 0;
  unsigned published_ = 0;
  bool has_begun_ = false;
  bool has_gone_backward_ = false;

  // These describe the step that is under way.
  Nanos step_began_ = 0;
  std::int64_t passes_ = 0;
  std::int64_t batches_ = 0;
  BatchSize size_;
  BatchSize model_input_;
  bool pass_trains_ = false;

  // These describe the loaders.
  Pass latest_;
  Pass training_;
  std::vector<Pass> companions_;  // They too have given batches for the next backward pass.
  bool has_unused_batches_ = false;
  bool trains_in_training_mode_ = true;
  double epoch_ = 0;
  std::int64_t epochs_begun_ = 0;
  std::int64_t steps_without_batch_ = 0;
  std::int64_t usual_batches_ = 0;
  BatchSize usual_size_;

  // These describe the optimizers.
  std::vector<Identity> updating_;
  std::vector<Identity> updated_;  // They have updated in the latest step.
  std::optional<Update> update_in_backward_;
  std::optional<Reading> group_overflow_;
  int group_depth_ = 0;
  bool group_has_updated_ = false;
  bool has_optimizer_ = false;
  bool updated_since_backward_ = false;

  // These describe the compiler.
  std::int64_t parameter_version_ = 0;
  int steps_that_compiled_ = 0;  // It counts steps in a row.
  bool has_compiled_ = false;
  bool is_compiling_ = false;
  bool compiled_in_step_ = false;
  bool sees_updates_ = false;
};

}  // namespace stallwatch::steps
