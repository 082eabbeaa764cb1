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
  batch_size,
  overlap,
  without,
  setting
};

struct Change {
  ChangeKind kind{};
  std::string name;  // This names the stage, part, channel or cause.
  double value = 0;
  // This is the second part of an overlap, a `setting`'s value, the one sync to go without, or "x" for a batch size
  // that is given as a factor.
  std::string other;

  [[nodiscard]] std::string text() const;
  bool operator==(const Change&) const = default;
};

// These are the names that changes to one run may use.
struct Vocabulary {
  std::vector<std::string> stages;
  std::vector<std::string> parts;
  std::vector<std::string> channels;
  std::vector<std::string> settings;
  std::vector<std::string> syncs;
  bool has_gpu = false;
};

// Throws bad_input, with a list of what would be valid.
std::vector<Change> parse_changes(const std::vector<std::string>& texts, const Vocabulary& vocabulary);

}  // namespace stallwatch::replay
