// Parses the changes that `whatif` takes. Each Change prints as text that parses back to it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stallwatch::replay {

enum class ChangeKind : std::uint8_t { speed, replicas, capacity, cores, gpu_speed, overlap, without };

struct Change {
  ChangeKind kind{};
  std::string name;  // This names the stage, part, channel or cause.
  double value = 0;
  std::string other;  // This is the second part of an overlap.

  [[nodiscard]] std::string text() const;
  bool operator==(const Change&) const = default;
};

// These are the names that changes to one run may use.
struct Vocabulary {
  std::vector<std::string> stages;
  std::vector<std::string> parts;
  std::vector<std::string> channels;
  bool has_gpu = false;
};

// Throws bad_input, with a list of what would be valid.
std::vector<Change> parse_changes(const std::vector<std::string>& texts, const Vocabulary& vocabulary);

}  // namespace stallwatch::replay
