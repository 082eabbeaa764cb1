// A C++17 wrapper over the C ABI. Outside `stallwatch run`, each call costs one predictable branch.
#pragma once

#include <stallwatch/stallwatch.h>
#include <stallwatch/detail/cursor.hpp>

#include <cstdint>
#include <string_view>

namespace stallwatch {

inline bool recording() noexcept { return __builtin_expect(stallwatch_recording(), 0) != 0; }

inline stallwatch_name intern(std::string_view text) noexcept { return stallwatch_intern(text.data(), text.size()); }

// Makes this thread one replica of a stage.
inline void stage(std::string_view name) noexcept { stallwatch_stage(intern(name)); }

inline void log(std::string_view metric, double value, std::int64_t step = STALLWATCH_CURRENT_STEP) noexcept {
  if (recording()) stallwatch_metric(intern(metric), value, step);
}

inline void step(std::uint32_t items = 0) noexcept {
  if (recording()) stallwatch_step(items);
}

// Times its own scope. For a fixed name STALLWATCH_SPAN is faster, because it interns the name once.
class Span {
 public:
  explicit Span(stallwatch_name name) noexcept : name_(name != 0 && stallwatch_recording() != 0 ? name : 0) {
    if (name_ != 0) detail::begin_span(name_);
  }
  explicit Span(std::string_view name) noexcept : Span(recording() ? intern(name) : 0) {}
  ~Span() {
    if (name_ != 0) detail::end_span(name_);
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  stallwatch_name name_;
};

// Marks its own scope as a wait for another thread.
class Wait {
 public:
  explicit Wait(stallwatch_wait reason, stallwatch_channel* channel = nullptr) noexcept {
    stallwatch_wait_begin(reason, channel);
  }
  ~Wait() { stallwatch_wait_end(); }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
};

// Reports the puts and gets of a queue of your own. A name such as "decode:0 → infer:0" declares its edge.
class QueueProbe {
 public:
  explicit QueueProbe(std::uint32_t capacity = STALLWATCH_UNBOUNDED, std::string_view name = {}) noexcept
      : channel_(stallwatch_channel_make(name.empty() ? 0 : intern(name), capacity, 0)) {}

  void put(std::uint32_t depth_after, std::uint32_t count = 1) noexcept {
    if (recording()) stallwatch_put(&channel_, count, depth_after);
  }
  void get(std::uint32_t depth_after, std::uint32_t count = 1) noexcept {
    if (recording()) stallwatch_get(&channel_, count, depth_after);
  }
  [[nodiscard]] Wait waiting_for_room() noexcept { return Wait(STALLWATCH_WAIT_PUT, &channel_); }
  [[nodiscard]] Wait waiting_for_item() noexcept { return Wait(STALLWATCH_WAIT_GET, &channel_); }

 private:
  stallwatch_channel channel_;
};

}  // namespace stallwatch

#define STALLWATCH_JOIN_TOKENS(a, b) a##b
#define STALLWATCH_UNIQUE(a, b) STALLWATCH_JOIN_TOKENS(a, b)

// Times the rest of the scope under a string literal.
#define STALLWATCH_SPAN(literal)                                                        \
  const ::stallwatch::Span STALLWATCH_UNIQUE(stallwatch_span_,                          \
                                             __LINE__)(::stallwatch::recording() ? [] { \
    static const stallwatch_name interned = ::stallwatch::intern("" literal);           \
    return interned;                                                                    \
  }()                                                                                   \
                                                                                 : stallwatch_name{0})
