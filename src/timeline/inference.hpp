// What is known of a run's models, apart from their calls. None of it belongs to one interval.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "events/event.hpp"

namespace stallwatch {

inline constexpr const char* kCpuProvider = "CPUExecutionProvider";

// Of several with one name, the last tells which providers are in use.
struct ModelFacts {
  std::string name;
  std::vector<std::string> requested;  // empty if not known, like the next
  std::vector<std::string> in_use;
  std::optional<Nanos> load_ns;
  std::optional<Nanos> first_run_ns;
  std::int64_t profiled_runs = 0;
  std::optional<std::int64_t> pool_threads;  // of one session, without the caller's
};

// One node, or with no name all the others of its provider and operator.
struct NodeFacts {
  std::string model;
  std::string provider;
  std::string op;
  std::string name;
  std::int64_t count = 0;
  Nanos time_ns = 0;            // in all the profiled runs
  std::int64_t bytes = 0;       // given out in one run
  std::int64_t is_trivial = 0;  // 1 for arithmetic on shapes, which belongs on the CPU

  [[nodiscard]] bool is_copy() const { return op.starts_with("Memcpy"); }
};

struct BenchFacts {
  std::string path;
  std::vector<std::string> inputs;  // as they were fed, at a batch of 1: "ids int64 [1, 128]"
  std::optional<Nanos> max_latency_ns;
  std::optional<double> rate_per_s;
  std::optional<std::int64_t> best;          // among the trials; empty if none meets the limits
  std::vector<std::string> other_arguments;  // of stallwatch.Model, as Python
};

struct SessionConfig {
  std::string provider;
  std::int64_t threads = 1;
  std::int64_t batch = 1;
  std::int64_t sessions = 1;

  bool operator==(const SessionConfig&) const = default;
};

struct Trial : SessionConfig {
  std::optional<double> offered_per_s;  // empty in a closed loop
  double per_s = 0;                     // inferences, of which a run makes `batch`
  Nanos p50_ns = 0;
  Nanos p99_ns = 0;
  std::optional<std::int64_t> ram_bytes;
  std::optional<std::int64_t> vram_bytes;
  std::int64_t windows = 0;
  std::int64_t is_steady = 0;  // 1 if its last three windows agree
  std::string failure;         // if not empty, it has no figures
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
