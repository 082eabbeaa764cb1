// Generation, maps and compiles.
#include "view/workloads.hpp"

#include "view/json/parts.hpp"

namespace stallwatch {

Json json(const GenerationReport& generation) {
  return {{"requests", json(generation.requests)},
          {"prompt_tokens", generation.batch_size ? json(generation.prompt_tokens) : Json()},
          {"generated_tokens", json(generation.generated_tokens)},
          {"tokens_per_s", json(generation.tokens_per_s)},
          {"ttft_p50_ms", json(generation.ttft_p50_ms)},
          {"ttft_p99_ms", json(generation.ttft_p99_ms)},
          {"inter_token_p50_ms", json(generation.inter_token_p50_ms)},
          {"inter_token_p99_ms", json(generation.inter_token_p99_ms)},
          {"prefill_share", json(generation.prefill_share)},
          {"batch_size", json(generation.batch_size)},
          {"kv_cache_mib", json(generation.kv_cache_mib)},
          {"usd_per_million_tokens", json(generation.usd_per_million_tokens)},
          {"line", json(generation.line)}};
}

Json json(const MapReport& map) {
  const char* cache = name_of(map.totals.cache);
  return {{"name", map.totals.name},
          {"function", map.totals.function},
          {"line", json(map.line)},
          {"unit", unit_of(map)},
          {"count", json(map.totals.items)},
          {"calls", json(map.totals.calls)},
          {"total_s", json(map.total_s)},
          {"per_s", json(map.per_s)},
          {"workers", json(map.totals.workers)},
          {"function_share", json(map.function_share)},
          {"pickling_share", json(map.pickling_share)},
          {"cache", cache != nullptr ? Json(cache) : Json()}};
}

Json json(const CompileReport& compile) {
  const std::string reason = describe_reason(compile);
  return {{"function", compile.function},
          {"count", json(compile.count)},
          {"total_s", json(compile.total_s)},
          {"reason", reason.empty() ? Json() : Json(reason)},
          {"line", json(compile.line)}};
}

}  // namespace stallwatch
