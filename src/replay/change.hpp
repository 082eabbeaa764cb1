// A change that a user could make, as it is typed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stallwatch::replay {

enum class ChangeKind : std::uint8_t { speed, replicas, capacity, cores, gpu_speed, overlap, without };

struct Change {
  ChangeKind kind{};
  std::string name;  // of the stage, part, channel or cause
  double value = 0;
  std::string other;  // the second part of an overlap

  [[nodiscard]] std::string text() const;
  bool operator==(const Change&) const = default;
};

// The names that a run's changes may use.
struct Vocabulary {
  std::vector<std::string> stages;
  std::vector<std::string> parts;
  std::vector<std::string> channels;
  bool has_gpu = false;
};

// Throws bad_input, with a list of what would be valid.
std::vector<Change> parse_changes(const std::vector<std::string>& texts, const Vocabulary& vocabulary);

}  // namespace stallwatch::replay
