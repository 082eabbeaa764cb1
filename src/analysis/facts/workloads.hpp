// The figures of text generation, of maps and searches over data, and of compiling. docs/report.md defines them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/units.hpp"
#include "timeline/run.hpp"

namespace stallwatch {

// Counts are of the whole run. Rates, times and shares leave out a warm-up request and any profile.
struct GenerationReport {
  std::int64_t requests = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t generated_tokens = 0;
  std::optional<double> tokens_per_s;
  std::optional<double> ttft_p50_ms;
  std::optional<double> ttft_p99_ms;
  std::optional<double> inter_token_p50_ms;
  std::optional<double> inter_token_p99_ms;
  double prefill_share = 0;  // This is of the time in `generate`.
  std::optional<double> batch_size;
  std::optional<double> kv_cache_mib;
  std::optional<double> usd_per_million_tokens;
  std::optional<Frame> line;

  double length_s = 0;    // This is the time from the first token's start to the last one's end.
  double busy_share = 0;  // This and the next three are of that time.
  double sampling_share = 0;
  double streamer_share = 0;
  double tokenizer_share = 0;
  double finished_share = 0;        // This is of the decoded positions.
  double prompt_padding_share = 0;  // This is of the prompts' positions.
  bool is_on_gpu = false;
  bool is_the_job = false;             // The job mostly generates, and does not train.
  std::map<double, double> product_s;  // A profile has timed a step's matrix products for these numbers of rows.
  GenerationTotals steady;
};

struct MapReport {
  MapTotals totals;
  std::optional<Frame> line;
  double total_s = 0;
  std::optional<double> per_s;
  // These two are set if it has workers. The first is of the workers' time, and the second of the map's.
  std::optional<double> function_share;
  std::optional<double> pickling_share;
  // These describe the machine while it ran.
  double cores = 0;
  double cores_used = 0;
  double idle_cores = 0;
  double imports_s = 0;  // The job had spent this long on imports by then.

  // Returns whether pickling the tasks' arguments would take so much of its time that workers are not worth having.
  [[nodiscard]] bool is_costly_to_send() const { return seconds(totals.send_ns * totals.items) > total_s / 4; }
};

struct CompileReport {
  std::string function;
  std::optional<Frame> line;
  std::int64_t count = 0;
  double total_s = 0;
  // These describe the compiles after the first, and their commonest reason.
  std::int64_t repeats = 0;
  double repeats_s = 0;
  CompileReason reason{};
  std::string detail;
};

struct Workloads {
  std::optional<GenerationReport> generation;
  std::vector<MapReport> maps;  // The longest comes first, as in the next list.
  bool maps_are_the_job = false;
  std::vector<CompileReport> compiles;
};

}  // namespace stallwatch
