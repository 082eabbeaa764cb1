// A finding and its fixes, as data. Rules make them, the ranking orders them, and view/ puts them into words.
#pragma once

#include <any>

#include "analysis/causes.hpp"
#include "analysis/prediction/prediction.hpp"

namespace stallwatch {

// Where a fix's gain comes from: a trial, the replay, a formula, or nowhere.
enum class Basis : std::uint8_t { measured, replayed, estimated, untested };

struct Fix {
  Setting setting{};
  std::optional<std::string> from;  // It is empty if the current value was not seen.
  std::string to;
  Basis basis = Basis::untested;
  // This holds the gain, unless the fix is untested, and the fix as the replay's changes, if it can be put so.
  Prediction prediction;
  std::optional<Frame> line;                 // This is where the change is made.
  std::optional<std::string> value_in_code;  // It is set if the framework's option has another unit than `to`.
  std::optional<std::string> callee;         // The setting is an argument of this class or function.
  bool needs_sharding = false;               // Each worker would otherwise yield the whole of an IterableDataset.
};

enum class Confidence : std::uint8_t { none, low, high };

struct Finding {
  Cause cause = Cause::unknown;
  Priority priority = traits_of(cause).priority;
  std::optional<std::string> target;  // This is the stage, channel, model, rank or resource that it is about.
  std::optional<std::string> stage;   // This is the bottleneck stage, also when the target is a resource.
  double lost_s = 0;                  // This is an upper bound on the time that it wasted.
  double share = 0;                   // This is the share of the time that its headline gives.
  std::int64_t count = 0;             // This is how often it happened.
  std::any evidence;                  // Any further numbers are in one of the structs of evidence.hpp.
  std::optional<BlamedLine> line;
  std::vector<Fix> fixes;
  std::vector<Cause> explains;        // Findings of these causes are only symptoms of this one, and are left out.
  std::optional<Prediction> ceiling;  // This is the simulated gain without the cause, which no one setting gives.
  // These two are set only where they differ from those of the job's steady stretch.
  std::optional<Confidence> confidence;
  std::optional<Seconds> stretch;
  Figure lost_usd;

  template <class Evidence>
  [[nodiscard]] const Evidence* get_if() const {
    return std::any_cast<Evidence>(&evidence);
  }
  template <class Evidence>
  [[nodiscard]] const Evidence& get() const {
    return std::any_cast<const Evidence&>(evidence);
  }
};

using Findings = std::vector<Finding>;

}  // namespace stallwatch
