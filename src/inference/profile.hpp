// Reads the profile that ONNX Runtime writes: a JSON list of events, each written as it ends.
#pragma once

#include <filesystem>
#include <functional>

#include "timeline/inference.hpp"

namespace stallwatch::inference {

struct ProfiledRun {
  Nanos begin = 0;
  Nanos end = 0;
  std::int64_t thread = 0;
};

struct Profile {
  std::vector<ProfiledRun> runs;
  std::vector<NodeFacts> nodes;  // of no model; only the costliest of those that fell back or copy keep their names
  std::optional<Nanos> load_ns;
  std::int64_t events = 0;
  std::string fault;  // where and why the reading ended early; empty if it did not

  // Those that ran a node, the CPU last.
  [[nodiscard]] std::vector<std::string> providers() const;
};

bool looks_like_a_profile(const std::filesystem::path& path);

// What comes before the end of the first `skipped_runs` is left out. Throws bad_input if it cannot be opened.
Profile read_profile(
    const std::filesystem::path& path, std::size_t skipped_runs = 0,
    const std::function<void(std::size_t)>& progress = [](std::size_t) {});

}  // namespace stallwatch::inference
