// Reads ONNX Runtime's profile: a JSON list of events, each written when it ends.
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
  // These have no model name. Only the costliest fallback and copy nodes keep their own names.
  std::vector<NodeFacts> nodes;
  std::optional<Nanos> load_ns;
  std::int64_t events = 0;
  std::string fault;  // Says where and why reading stopped early, or is empty.

  // Returns the providers that ran a node, with the CPU last.
  [[nodiscard]] std::vector<std::string> providers() const;
};

bool looks_like_a_profile(const std::filesystem::path& path);

// Ignores everything up to the end of the first `skipped_runs` runs. Throws bad_input if the file cannot be opened.
Profile read_profile(
    const std::filesystem::path& path, std::size_t skipped_runs = 0,
    const std::function<void(std::size_t)>& progress = [](std::size_t) {});

}  // namespace stallwatch::inference
