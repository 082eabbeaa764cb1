// Cores that runnable threads share equally, under a quota that is granted a period at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace stallwatch::replay {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// Every runnable thread gets the same service, so one clock of it serves them all.
class Cores {
 public:
  Cores(double cores, double quota) : cores_(cores), quota_(quota < cores ? quota : 0), budget_(quota * kPeriod) {}

  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] double service() const { return service_; }
  [[nodiscard]] double queued_s() const { return queued_s_; }
  [[nodiscard]] bool has_one_idle() const { return load_ + 0.5 < cores_; }
  void add_load(double threads) { load_ += threads; }

  // Goes on to whichever comes first. Returns whether that was the service.
  bool advance(double until_service, double until_time) {
    for (;;) {
      const bool is_stopped = quota_ > 0 && budget_ <= kNothing;
      const double rate = is_stopped ? 0 : load_ > cores_ ? cores_ / load_ : 1;
      const double use = rate * load_;
      const double served_at = rate > 0 ? now_ + (std::max(until_service - service_, 0.0) / rate) : kNever;
      const double changes_at =
          quota_ > 0 ? std::min(period_end_, use > kNothing ? now_ + (budget_ / use) : kNever) : kNever;
      const double next = std::max(std::min({served_at, until_time, changes_at}), now_);
      service_ += rate * (next - now_);
      // What other programs take of a core that has one thread slows it, but makes no queue.
      queued_s_ += (is_stopped ? load_ : std::max(load_ - std::ceil(cores_), 0.0)) * (next - now_);
      budget_ = next == changes_at ? 0 : budget_ - (use * (next - now_));
      now_ = next;
      if (quota_ > 0 && now_ >= period_end_) {
        period_end_ += kPeriod;
        budget_ = quota_ * kPeriod;
      }
      if (served_at <= now_ || until_time <= now_) return served_at <= now_;
    }
  }

 private:
  static constexpr double kPeriod = 0.1;
  static constexpr double kNothing = 1e-9;

  double cores_;
  double quota_;
  double budget_;
  double period_end_ = kPeriod;
  double load_ = 0;
  double now_ = 0;
  double service_ = 0;
  double queued_s_ = 0;
};

}  // namespace stallwatch::replay
