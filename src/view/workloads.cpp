#include "view/workloads.hpp"

#include <cmath>
#include <format>
#include <ranges>

#include "base/text.hpp"

namespace stallwatch {
namespace {

std::string describe_latency(Figure p50_ms, Figure p99_ms) {
  return p50_ms && p99_ms ? std::format("{} (p99 {})", format_milliseconds(*p50_ms), format_milliseconds(*p99_ms))
                          : "unknown";
}

void summarize_generation(Lines& lines, const GenerationReport& generation, Style style) {
  std::vector<std::string> parts{format_count(generation.requests, "request")};
  if (generation.batch_size) parts.back() += std::format(" in batches of {:.3g}", *generation.batch_size);
  if (generation.batch_size) parts.push_back(std::format("{} prompt tokens", generation.prompt_tokens));
  parts.push_back(std::format("{} generated", generation.generated_tokens));
  if (generation.tokens_per_s && !generation.is_the_job)
    parts.back() += " at " + format_rate(*generation.tokens_per_s) + "/s";
  if (generation.kv_cache_mib) parts.push_back("KV cache " + format_mebibytes(*generation.kv_cache_mib));
  if (generation.usd_per_million_tokens)
    parts.push_back(format_dollars(*generation.usd_per_million_tokens) + " a million tokens");
  add_labelled(lines, "Generate", join(parts, ", "), 2, style);
  add_labelled(lines, "Latency",
               std::format("first token {}, between tokens {}; prefill takes {} and decoding {}",
                           describe_latency(generation.ttft_p50_ms, generation.ttft_p99_ms),
                           describe_latency(generation.inter_token_p50_ms, generation.inter_token_p99_ms),
                           format_percent(generation.prefill_share), format_percent(1 - generation.prefill_share)),
               2, style);
}

std::string describe_map(const MapReport& map) {
  if (map.totals.cache == MapCache::hit) return map.totals.name + ": read from the cache";
  return std::format("{}: {} in {}, {}/s{}{}", map.totals.name, format_count(map.totals.items, unit_of(map)),
                     format_duration(map.total_s), format_rate(map.per_s.value_or(0)),
                     map.totals.workers > 1 ? std::format(", {} workers", map.totals.workers) : "",
                     map.totals.cache > MapCache::hit ? ", not cached" : "");
}

}  // namespace

const char* unit_of(const MapReport& map) {
  return map.totals.unit == MapUnit::row ? "row" : map.totals.unit == MapUnit::fit ? "fit" : "task";
}

const char* name_of(MapCache cache) {
  constexpr std::array<const char*, 6> kNames{nullptr, "hit", "no_file", "in_memory", "disabled", "unhashable"};
  return std::to_underlying(cache) < kNames.size() ? kNames[std::to_underlying(cache)] : nullptr;
}

std::string describe_missed_cache(const MapReport& map) {
  switch (map.totals.cache) {
    case MapCache::no_file:
      return "The map missed the cache. If that happens in every run, the function or what it refers to changes each "
             "time.";
    case MapCache::in_memory:
      return "The map's result is never cached, because its dataset is in memory; save_to_disk would keep it.";
    case MapCache::disabled: return "The map missed the cache, because caching is switched off for it.";
    case MapCache::unhashable:
      return "The map misses the cache in every run, because the function or what it refers to cannot be hashed.";
    default: return "";
  }
}

std::string describe_reason(const CompileReport& compile) {
  switch (compile.reason) {
    case CompileReason::shape: return compile.detail.empty() ? "shapes change" : "shapes change: " + compile.detail;
    case CompileReason::type: return "types change: " + compile.detail;
    case CompileReason::structure: return "the structure of its arguments changes";
    case CompileReason::value: return "a static argument changes: " + compile.detail;
    case CompileReason::new_function: return "it is jitted anew each time";
    default: return "";
  }
}

void summarize_workloads(Lines& lines, const Report& report, Style style) {
  constexpr std::size_t kMostNamed = 3;
  constexpr double kWorthNaming = 0.02;
  if (report.generation) summarize_generation(lines, *report.generation, style);
  for (const char* label = "Maps"; const MapReport& map : report.maps | std::views::take(kMostNamed)) {
    if (map.total_s >= kWorthNaming * report.run.wall_s)
      add_labelled(lines, std::exchange(label, ""), describe_map(map), 1, style);
  }
  std::vector<std::string> compiles;
  for (const CompileReport& each : report.compiles | std::views::take(kMostNamed)) {
    if (each.total_s >= kWorthNaming * report.run.wall_s)
      compiles.push_back(std::format("{} ×{} in {}", each.function, each.count, format_duration(each.total_s)));
  }
  add_labelled(lines, "Compiles", join(compiles, ", "), 1, style);
}

}  // namespace stallwatch
