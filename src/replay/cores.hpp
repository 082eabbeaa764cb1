// Cores that runnable threads share, under a quota that is granted a period at a time.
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
enum Lane : std::uint8_t { kCommon, kSettled };
using ByLane = std::array<double, 2>;

// Every runnable thread of a lane gets the same service, so one clock of it serves them all.
class Cores {
 public:
  // `settling` goes from equal shares, at 0, to a core for each settled thread.
  Cores(double cores, double quota, double settling)
      : cores_(cores), quota_(quota < cores ? quota : 0), settling_(settling), budget_(quota * kPeriod) {}

  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] double service(Lane lane) const { return service_[lane]; }
  [[nodiscard]] double queued_s() const { return queued_s_; }
  [[nodiscard]] bool has_one_idle() const { return load() + 0.5 < cores_; }
  void add_load(Lane lane, double threads) { loads_[lane] += threads; }

  // Goes on to whichever comes first. Returns the lane whose service that was, if it was not the time.
  std::optional<Lane> advance(ByLane until_service, double until_time) {
    for (;;) {
      const bool is_stopped = quota_ > 0 && budget_ <= kNothing;
      const ByLane rates = is_stopped ? ByLane{} : share_out();
      const double use = is_stopped ? 0 : std::min(load(), cores_);
      const auto served_at = [&](Lane lane) {
        return rates[lane] > 0 ? now_ + (std::max(until_service[lane] - service_[lane], 0.0) / rates[lane]) : kNever;
      };
      const Lane first = served_at(kSettled) < served_at(kCommon) ? kSettled : kCommon;
      const double first_at = served_at(first);
      const double changes_at =
          quota_ > 0 ? std::min(period_end_, use > kNothing ? now_ + (budget_ / use) : kNever) : kNever;
      const double next = std::max(std::min({first_at, until_time, changes_at}), now_);
      for (const Lane lane : {kCommon, kSettled}) service_[lane] += rates[lane] * (next - now_);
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

  [[nodiscard]] double load() const { return loads_[kCommon] + loads_[kSettled]; }

  [[nodiscard]] ByLane share_out() const {
    if (load() <= cores_) return {1, 1};
    const double equal = cores_ / load();
    if (loads_[kSettled] + 0.5 > cores_) return {equal, equal};
    const double settled = std::lerp(equal, 1, settling_);
    return {(cores_ - (settled * loads_[kSettled])) / loads_[kCommon], settled};
  }

  double cores_;
  double quota_;
  double settling_;
  double budget_;
  double period_end_ = kPeriod;
  ByLane loads_{};
  double now_ = 0;
  ByLane service_{};
  double queued_s_ = 0;
};

}  // namespace stallwatch::replay
