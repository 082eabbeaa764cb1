// Works out a step's loss as it was before loss scaling and the division for accumulation, and an evaluation's loss.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "steps/host.hpp"

namespace stallwatch::steps {

// What a backward pass starts from, or what a loss scaler is given.
struct Loss {
  std::optional<Reading> reading;
  // A tensor of several dimensions may as well be a pipeline stage's activations.
  bool is_of_elements = false;
  // The last few operators divided it by this. A source fills it in only when it is asked to.
  std::optional<double> divisor;
};

// Collects the parts of one step's loss, one for each backward pass.
class StepLoss {
 public:
  // The framework has weighted the parts so that their sum is the step's loss.
  void expect_weighted_parts() { parts_add_up_ = true; }
  void expect_scaling() { is_scaled_ = true; }

  // To find a divisor is slow, so a loop whose steps have been alike is checked only now and then, and at the end of a
  // pass over its loader, where a step may have fewer parts.
  [[nodiscard]] bool wants_divisor(bool is_last_batch) const {
    if (parts_add_up_ || (most_parts_ == 1 && parts_.empty())) return false;
    if (steps_alike_ == 0 || parts_.size() >= last_count_ || is_last_batch) return true;
    return steps_alike_ % kStepsBetweenChecks == 0 && parts_.empty();
  }

  // A scaler has been given this loss.
  void scale(const Loss& loss) {
    is_scaled_ = true;
    if (unscaled_.size() == kMostScaled) unscaled_.erase(unscaled_.begin());
    unscaled_.push_back({.reading = take(loss)});
  }

  // The scaler has returned this tensor.
  void scaled_to(Identity scaled) {
    std::erase_if(unscaled_, [&](const Unscaled& each) { return each.scaled == scaled; });
    if (!unscaled_.empty() && unscaled_.back().scaled == 0) unscaled_.back().scaled = scaled;
  }

  // A backward pass starts from `tensor`. `read` gives its Loss, and is called only if no scaler has shown it.
  void add(Identity tensor, bool may_be_scaled_unseen, const auto& read) {
    if (unscaled_.empty()) {
      if (!is_scaled_ || !may_be_scaled_unseen) keep(take(read()));
      return;
    }
    // The job may have gone on computing with what the scaler returned, and then every scaled loss is a part.
    const bool is_known = std::ranges::contains(unscaled_, tensor, &Unscaled::scaled);
    for (const Unscaled& each : unscaled_) {
      if (!is_known || each.scaled == tensor) keep(each.reading);
    }
    unscaled_.clear();
  }

  // A pass that only returns gradients gives the loss of a step that has no other.
  void add_fallback(const auto& read) {
    if (is_scaled_) return;
    if (const Loss loss = read(); loss.reading) fallback_ = loss.reading;
  }

  [[nodiscard]] bool has_parts() const { return !parts_.empty(); }
  void discard_parts() { parts_.clear(); }

  // A job may leave out each step whose loss is not finite, and go on so for ever.
  [[nodiscard]] bool has_whole_step() const { return parts_.size() >= usual_parts(); }

  // If a whole step's parts show such a loss, this keeps only those and returns true.
  bool keep_abandoned_step(const auto& value_of) {
    if (!has_whole_step()) return false;
    const auto first = parts_.end() - static_cast<std::ptrdiff_t>(usual_parts());
    if (std::all_of(first, parts_.end(), [&](Reading part) { return std::isfinite(value_of(part).value_or(0)); }))
      return false;
    parts_.erase(parts_.begin(), first);
    return true;
  }

  // Gives `publish` the step's loss, if it has one, and begins the next.
  void finish(bool is_of_one_batch, const auto& publish) {
    if (parts_.empty()) keep(fallback_);
    fallback_.reset();
    if (parts_.empty()) return;
    const std::size_t count = parts_.size();
    most_parts_ = std::max(most_parts_, count);
    // An epoch's last step may have fewer parts than the loss was divided for.
    const double found = std::exchange(divisor_, std::nullopt).value_or(last_divisor_);
    const bool was_divided = is_about(found, count) || is_about(found, most_parts_);
    const double divisor = was_divided ? found : 1;
    steps_alike_ = count == last_count_ && divisor == last_divisor_ ? steps_alike_ + 1 : 0;
    last_count_ = count;
    last_divisor_ = divisor;
    // Undivided parts of one batch are terms of its loss, as a GAN's real and fake passes are.
    const bool adds_up = parts_add_up_ || (is_of_one_batch && !was_divided);
    publish(MetricPoint{.metric = std::exchange(is_of_elements_, false) ? Metric::loss_elements : Metric::loss,
                        .parts = parts_,
                        .factor = adds_up ? 1 : divisor / static_cast<double>(count)});
    parts_.clear();
  }

 private:
  struct Unscaled {
    Identity scaled = 0;
    std::optional<Reading> reading;
  };

  static constexpr std::size_t kMostParts = 65536;
  static constexpr std::size_t kMostScaled = 64;
  static constexpr std::size_t kMostPartsOfFirstStep = 64;
  static constexpr std::int64_t kStepsBetweenChecks = 64;

  static bool is_about(double divisor, std::size_t count) {
    return std::abs(divisor - static_cast<double>(count)) < 1e-3 * static_cast<double>(count);
  }

  [[nodiscard]] std::size_t usual_parts() const { return most_parts_ > 0 ? most_parts_ : kMostPartsOfFirstStep; }

  std::optional<Reading> take(const Loss& loss) {
    is_of_elements_ = loss.is_of_elements;
    if (loss.divisor) divisor_ = loss.divisor;
    return loss.reading;
  }

  void keep(std::optional<Reading> part) {
    if (part && parts_.size() < kMostParts) parts_.push_back(*part);
  }

  std::vector<Reading> parts_;
  std::vector<Unscaled> unscaled_;
  std::optional<Reading> fallback_;
  std::optional<double> divisor_;
  double last_divisor_ = 1;
  std::size_t last_count_ = 0;
  std::size_t most_parts_ = 0;
  std::int64_t steps_alike_ = 0;
  bool parts_add_up_ = false;
  bool is_scaled_ = false;
  bool is_of_elements_ = false;
};

// One call of a loss function outside training.
struct LossCall {
  Identity function = 0;
  std::int64_t width = 0;  // The size of the input's second dimension tells two heads of a model apart.
  std::int64_t targets = 0;
  std::optional<Reading> result;  // It is empty for a loss that is not reduced to one number.
  bool is_sum = false;
};

// Averages one loss function over an evaluation. If there are several, only the script knows how they combine, and
// there is no result.
class EvaluationLoss {
 public:
  void add(const LossCall& call, bool is_evaluating) {
    if (!first_) first_ = call;
    if (call.function != first_->function || call.width != first_->width || parts_.size() == kMostParts) give_up();
    is_evaluation_ = is_evaluation_ || is_evaluating;
    if (!call.result || is_unknown_) return;
    Reading sum = *call.result;
    if (!call.is_sum) sum.value *= static_cast<double>(call.targets);
    if (!sum.is_pending() && !parts_.empty() && !parts_.back().is_pending()) {
      parts_.back().value += sum.value;
    } else {
      parts_.push_back(sum);
    }
    targets_ += call.targets;
  }

  // A call could not be read, so this evaluation's mean is not known.
  void give_up() { is_unknown_ = true; }

  // Gives `publish` the mean since the last call, if there is one.
  void finish(const auto& publish) {
    if (!first_ && !is_unknown_) return;
    if (is_evaluation_ && !is_unknown_ && targets_ > 0)
      publish(MetricPoint{.metric = Metric::eval_loss, .parts = parts_, .factor = 1 / static_cast<double>(targets_)});
    *this = {};
  }

 private:
  static constexpr std::size_t kMostParts = 4096;

  std::optional<LossCall> first_;
  bool is_unknown_ = false;
  bool is_evaluation_ = false;
  std::int64_t targets_ = 0;
  std::vector<Reading> parts_;
};

}  // namespace stallwatch::steps
