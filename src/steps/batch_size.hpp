// How much work one batch holds, or several together.
#pragma once

#include <optional>

#include "steps/padding.hpp"

namespace stallwatch::steps {

// A count that cannot be told is 0.
struct BatchSize {
  std::int64_t samples = 0;
  std::int64_t tokens = 0;  // They leave out the padding where that is known.
  std::optional<Padding> padding;

  BatchSize& operator+=(const BatchSize& more) {
    samples += more.samples;
    tokens += more.tokens;
    if (more.padding) {
      const Padding before = padding.value_or(Padding{});
      padding = {before.positions + more.padding->positions, before.trimmable + more.padding->trimmable};
    }
    return *this;
  }

  bool operator==(const BatchSize&) const = default;
};

}  // namespace stallwatch::steps
