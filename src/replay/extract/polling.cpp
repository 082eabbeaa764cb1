#include "replay/extract/polling.hpp"

#include <map>
#include <set>
#include <span>
#include <utility>
#include "base/median.hpp"

namespace stallwatch::replay {
namespace {

constexpr auto kPut = static_cast<std::uint32_t>(WaitReason::put);

bool is_on_channel(const Event& event) { return subject_is_channel(event.kind, event.arg); }
bool tries_to_put(const Event& event) {
  return event.kind == Kind::put || (is_on_channel(event) && event.kind != Kind::get && event.arg == kPut);
}

// A producer that drops goes on after a miss as it does after a put. One that polls takes another time to try again.
std::set<ChannelId> find_dropping(std::span<const Event> events) {
  struct Gaps {
    const Event* last = nullptr;
    std::vector<double> after_put;
    std::vector<double> after_miss;
  };
  std::map<ChannelId, Gaps> channels;
  std::set<ChannelId> dropping;
  for (const Event& event : events) {
    if (event.kind == Kind::miss && event.arg == kPut) channels[event.subject];
  }
  for (const Event& event : events) {
    const auto found = is_on_channel(event) ? channels.find(event.subject) : channels.end();
    if (found == channels.end()) continue;
    auto& [last, after_put, after_miss] = found->second;
    if (last != nullptr && tries_to_put(event) && last->kind != Kind::wait_begin)
      (last->kind == Kind::put ? after_put : after_miss).push_back(static_cast<double>(event.time - last->time));
    if (tries_to_put(event)) last = &event;
  }
  for (const auto& [id, gaps] : channels) {
    const double put = median_of(gaps.after_put);
    const double miss = median_of(gaps.after_miss);
    if (miss > 0.6 * put && miss < 1.6 * put) dropping.insert(id);
  }
  return dropping;
}

class Normalizer {
 public:
  explicit Normalizer(std::span<const Event> events) : events_(events), dropping_(find_dropping(events)) {}

  NormalizedEvents run() {
    for (std::size_t at = 0; at < events_.size(); ++at) {
      const Event& event = events_[at];
      if (&event == polls_until_ && event.kind != Kind::miss) end_polling(event);
      if (event.kind == Kind::miss) {
        add_miss(at);
      } else if (event.kind == Kind::device_wait) {
        const Nanos begin = event.time - (event.arg * kMicrosecond);
        normal_.insert(std::ranges::upper_bound(normal_, begin, {}, &Event::time),
                       {.time = begin, .kind = Kind::device_wait});
        normal_.push_back({.time = event.time, .kind = Kind::wait_end});
      } else if (&event != evicted_) {
        if (event.kind == Kind::get || event.kind == Kind::put) moved_at_ = event.time;
        if (event.kind == Kind::get) got_at_ = event.time;
        normal_.push_back(event);
        if (event.kind == Kind::put && dropping_.contains(event.subject)) normal_.back().kind = Kind::miss;
      }
    }
    return {.events = std::move(normal_), .drains = drains_};
  }

 private:
  void end_polling(const Event& event) {
    if (std::exchange(is_polling_, false)) normal_.push_back({.time = event.time, .kind = Kind::wait_end});
  }

  void add_miss(std::size_t at) {
    const Event& miss = events_[at];
    const auto later = events_.subspan(at + 1);
    const auto next = std::ranges::find_if(later, [](const Event& event) {
      return event.kind >= Kind::task_begin && event.kind <= Kind::step && event.kind != Kind::count;
    });
    const bool tries_again = next != later.end() && is_on_channel(*next);
    if (tries_again && miss.arg == kPut && next->kind == Kind::get && next->subject == miss.subject) {
      evicted_ = &*next;  // It drops the oldest item to make room.
      dropping_.insert(miss.subject);
    } else if (miss.arg == kPut && dropping_.contains(miss.subject)) {
      normal_.push_back({.time = miss.time, .kind = Kind::miss, .subject = miss.subject});
    } else if (tries_again && is_a_pause(miss, *next)) {
      if (!std::exchange(is_polling_, true))
        normal_.push_back({.time = miss.time, .kind = Kind::wait_begin, .subject = miss.subject, .arg = miss.arg});
      polls_until_ = &*next;
      return;
    } else if (miss.arg != kPut && next != later.end() && 10 * (miss.time - got_at_) < next->time - miss.time) {
      ++drains_;
    }
    end_polling(miss);
  }

  // A consumer that empties its input and then works also ends each round with a miss.
  bool is_a_pause(const Event& miss, const Event& next) {
    const Nanos gap = next.time - miss.time;
    if (next.subject != miss.subject && next.kind != Kind::miss && !is_polling_) return false;
    if (next.kind == Kind::miss && (is_polling_ || miss.time - moved_at_ > gap / 4 || gap <= 2 * usual_pause_)) {
      usual_pause_ = gap;
      return true;
    }
    return miss.arg == kPut || is_polling_ || gap <= 2 * usual_pause_ || miss.time - moved_at_ > gap / 4 ||
           next.kind == Kind::miss;
  }

  std::span<const Event> events_;
  std::set<ChannelId> dropping_;
  std::vector<Event> normal_;
  const Event* polls_until_ = nullptr;
  const Event* evicted_ = nullptr;
  bool is_polling_ = false;
  Nanos moved_at_ = 0;
  Nanos got_at_ = 0;
  int drains_ = 0;
  Nanos usual_pause_ = 0;
};

}  // namespace

NormalizedEvents normalize_events(const std::vector<Event>& events) { return Normalizer(events).run(); }

}  // namespace stallwatch::replay
