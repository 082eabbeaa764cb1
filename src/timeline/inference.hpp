// What is known about a run's models, apart from their calls. None of it belongs to one interval.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

inline constexpr const char* kCpuProvider = "CPUExecutionProvider";

// If several have the same name, the last says which providers are in use.
struct ModelFacts {
  std::string name;
  std::vector<std::string> requested;  // This list and the next are empty if unknown.
  std::vector<std::string> in_use;
  std::optional<Nanos> load_ns;
  std::optional<Nanos> first_run_ns;
  std::int64_t profiled_runs = 0;
  std::optional<std::int64_t> pool_threads;  // This counts one session's threads, without the caller's.
};

// One node or, if it has no name, all the other nodes of its provider and operator.
struct NodeFacts {
  std::string model;
  std::string provider;
  std::string op;
  std::string name;
  std::int64_t count = 0;
  Nanos time_ns = 0;            // This is the total over all profiled runs.
  std::int64_t bytes = 0;       // The output bytes of one run.
  std::int64_t is_trivial = 0;  // This is 1 for shape arithmetic, which belongs on the CPU.

  [[nodiscard]] bool is_copy() const { return op.starts_with("Memcpy"); }
};

struct BenchFacts {
  std::string path;
  std::vector<std::string> inputs;  // The inputs at batch size 1, such as "ids int64 [1, 128]".
  std::optional<Nanos> max_latency_ns;
  std::optional<double> rate_per_s;
  std::optional<std::int64_t> best;          // An index into the trials, or empty if none meets the limits.
  std::vector<std::string> other_arguments;  // Further arguments of stallwatch.Model, as Python source.
};

struct SessionConfig {
  std::string provider;
  std::int64_t threads = 1;
  std::int64_t batch = 1;
  std::int64_t sessions = 1;

  bool operator==(const SessionConfig&) const = default;
};

struct Trial : SessionConfig {
  std::optional<double> offered_per_s;  // This is empty in a closed loop.
  double per_s = 0;                     // This counts inferences, of which one run makes `batch`.
  Nanos p50_ns = 0;
  Nanos p99_ns = 0;
  std::optional<std::int64_t> ram_bytes;
  std::optional<std::int64_t> vram_bytes;
  std::int64_t windows = 0;
  std::int64_t is_steady = 0;  // This is 1 if the last three windows agree.
  std::string failure;         // A failed trial has no figures.
};

struct Inference {
  std::vector<ModelFacts> models;
  std::vector<NodeFacts> nodes;
  std::vector<BenchFacts> benches;
  std::vector<Trial> trials;

  void add(const Inference& more) {
    const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
    append(models, more.models);
    append(nodes, more.nodes);
    append(benches, more.benches);
    append(trials, more.trials);
  }
};

}  // namespace stallwatch
