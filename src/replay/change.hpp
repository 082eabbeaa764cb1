// Parses the changes that `whatif` takes. Each Change prints as text that parses back to it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stallwatch::replay {

// Changes are applied in this order. `setting` stands for any setting that the replay cannot simulate.
enum class ChangeKind : std::uint8_t {
  speed,
  replicas,
  prefetch,
  capacity,
  cores,
  threads,
  gpu_speed,
  overlap,
  without,
  setting
};

struct Change {
  ChangeKind kind{};
  std::string name;  // This names the stage, part, channel or cause.
  double value = 0;
  std::string other;  // This is the second part of an overlap, or a `setting`'s value.

  [[nodiscard]] std::string text() const;
  bool operator==(const Change&) const = default;
};

// These are the names that changes to one run may use.
struct Vocabulary {
  std::vector<std::string> stages;
  std::vector<std::string> parts;
  std::vector<std::string> channels;
  std::vector<std::string> settings;
  bool has_gpu = false;
};

// Throws bad_input, with a list of what would be valid.
std::vector<Change> parse_changes(const std::vector<std::string>& texts, const Vocabulary& vocabulary);

}  // namespace stallwatch::replay
