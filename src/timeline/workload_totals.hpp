// An interval's generated tokens, maps and compiles. events/workloads.hpp describes the records that they sum.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "events/workloads.hpp"
#include "timeline/histogram.hpp"

namespace stallwatch {

// A token counts in the interval in which it ends, and the rest of a request where that ends.
struct GenerationTotals {
  Nanos first_ns = INT64_MAX;  // The work on the earliest token began then.
  Nanos last_ns = 0;
  std::int64_t tokens = 0;  // It may be negative in one interval, to take out what an earlier one counted.
  std::int64_t prefills = 0;
  Nanos prefill_ns = 0;
  Histogram first_token;
  std::int64_t decode_steps = 0;
  std::int64_t decode_sequences = 0;
  Nanos decode_ns = 0;
  Histogram between_tokens;
  Nanos sampling_ns = 0;
  // These sums over the decoding steps give the line through their lengths and times.
  double lengths = 0;
  double length_squares = 0;
  double length_times = 0;
  std::int64_t requests = 0;
  std::int64_t prompts = 0;
  std::int64_t sequences = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t prompt_positions = 0;
  std::int64_t trimmable_positions = 0;
  std::int64_t finished_slots = 0;
  double token_squares = 0;
  std::int64_t longest = 0;
  std::int64_t cache_kib = 0;  // This is the largest request's.
  std::int64_t uncached_requests = 0;
  std::int64_t streamed_requests = 0;
  std::int64_t body_kiloweights = 0;
  std::int64_t head_kiloweights = 0;
  std::string place;
  // These three lists hold only the earliest requests.
  std::vector<Nanos> request_starts;
  std::vector<Nanos> first_token_times;
  std::vector<std::int64_t> request_tokens;

  static GenerationTotals of(const TokenRecord& record, Nanos time);
  static GenerationTotals of(const RequestRecord& record, std::string place);
  [[nodiscard]] static std::tuple<> key() { return {}; }
  bool operator==(const GenerationTotals&) const = default;
};

struct MapTotals {
  std::string name;
  std::string place;
  std::string function;
  MapUnit unit{};
  MapLibrary library{};
  MapCache cache{};
  std::int64_t workers = 0;
  std::int64_t uses_threads = 0;
  std::int64_t calls = 0;
  std::int64_t items = 0;
  Nanos total_ns = 0;
  Nanos send_ns = 0;
  Nanos first_ns = 0;
  Nanos last_ns = 0;

  [[nodiscard]] auto key() const { return std::tie(name, place, function, workers, cache); }
  bool operator==(const MapTotals&) const = default;
};

struct CompileTotals {
  std::string function;
  std::string place;
  CompileReason reason{};
  std::string detail;
  std::int64_t count = 0;
  Nanos total_ns = 0;

  [[nodiscard]] auto key() const { return std::tie(function, place, reason); }
  bool operator==(const CompileTotals&) const = default;
};

void merge(GenerationTotals& into, const GenerationTotals& later);
void merge(MapTotals& into, const MapTotals& later);
void merge(CompileTotals& into, const CompileTotals& later);

}  // namespace stallwatch
