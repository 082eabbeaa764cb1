// Simulates cores that runnable threads share, under a quota that is granted a period at a time. Time only moves
// forward.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

namespace stallwatch::replay {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// A kernel leaves a thread that hardly sleeps where it is, and puts those that wake on the other cores.
enum CoreClass : std::uint8_t { kCommon, kSticky };
using ByClass = std::array<double, 2>;

// Every runnable thread of a class gets the same service, so one clock for each class is enough.
class Cores {
 public:
  // `stickiness` goes from equal shares, at 0, to a core for each sticky thread, at 1.
  Cores(double cores, double quota, double stickiness)
      : cores_(cores), quota_(quota < cores ? quota : 0), stickiness_(stickiness), budget_(quota * kPeriod) {}

  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] double service(CoreClass core_class) const { return service_[core_class]; }
  [[nodiscard]] double queued_s() const { return queued_s_; }
  [[nodiscard]] bool has_one_idle() const { return load() + 0.5 < cores_; }
  void add_load(CoreClass core_class, double threads) { loads_[core_class] += threads; }

  // Advances to whichever limit comes first. Returns the class that reached its limit, or nothing if the time did.
  std::optional<CoreClass> advance(ByClass until_service, double until_time) {
    for (;;) {
      const bool is_stopped = quota_ > 0 && budget_ <= kNothing;
      const ByClass rates = is_stopped ? ByClass{} : share_out();
      const double use = is_stopped ? 0 : std::min(load(), cores_);
      const auto served_at = [&](CoreClass core_class) {
        return rates[core_class] > 0
                   ? now_ + (std::max(until_service[core_class] - service_[core_class], 0.0) / rates[core_class])
                   : kNever;
      };
      const CoreClass first = served_at(kSticky) < served_at(kCommon) ? kSticky : kCommon;
      const double first_at = served_at(first);
      const double changes_at =
          quota_ > 0 ? std::min(period_end_, use > kNothing ? now_ + (budget_ / use) : kNever) : kNever;
      const double next = std::max(std::min({first_at, until_time, changes_at}), now_);
      for (const CoreClass core_class : {kCommon, kSticky}) service_[core_class] += rates[core_class] * (next - now_);
      // What other programs take of a core that has one thread slows it, but makes no queue.
      queued_s_ += (is_stopped ? load() : std::max(load() - std::ceil(cores_), 0.0)) * (next - now_);
      budget_ = next == changes_at ? 0 : budget_ - (use * (next - now_));
      now_ = next;
      if (quota_ > 0 && now_ >= period_end_) {
        period_end_ += kPeriod;
        budget_ = quota_ * kPeriod;
      }
      if (first_at <= now_) return first;
      if (until_time <= now_) return std::nullopt;
    }
  }

 private:
  static constexpr double kPeriod = 0.1;
  static constexpr double kNothing = 1e-9;

  [[nodiscard]] double load() const { return loads_[kCommon] + loads_[kSticky]; }

  [[nodiscard]] ByClass share_out() const {
    if (load() <= cores_) return {1, 1};
    const double equal = cores_ / load();
    if (loads_[kSticky] + 0.5 > cores_) return {equal, equal};
    const double sticky = std::lerp(equal, 1, stickiness_);
    return {(cores_ - (sticky * loads_[kSticky])) / loads_[kCommon], sticky};
  }

  double cores_;
  double quota_;
  double stickiness_;
  double budget_;
  double period_end_ = kPeriod;
  ByClass loads_{};
  double now_ = 0;
  ByClass service_{};
  double queued_s_ = 0;
};

}  // namespace stallwatch::replay
