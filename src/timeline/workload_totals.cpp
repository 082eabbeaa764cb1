#include "timeline/workload_totals.hpp"

#include <algorithm>

namespace stallwatch {

GenerationTotals GenerationTotals::of(const TokenRecord& record, Nanos time) {
  const Nanos duration = record.duration_us * kMicrosecond;
  GenerationTotals row{.first_ns = time - duration,
                       .last_ns = time,
                       .tokens = record.sequences,
                       .sampling_ns = record.sampling_us * kMicrosecond};
  if (record.is_first != 0) {
    row.prefills = 1;
    row.prefill_ns = duration;
    row.first_token.add(duration);
    row.request_starts = {row.first_ns};
    row.first_token_times = {duration};
    return row;
  }
  row.decode_steps = 1;
  row.decode_sequences = record.sequences;
  row.decode_ns = duration;
  row.between_tokens.add(duration);
  row.lengths = record.length;
  row.length_squares = row.lengths * row.lengths;
  row.length_times = row.lengths * static_cast<double>(duration);
  return row;
}

GenerationTotals GenerationTotals::of(const RequestRecord& record, std::string place) {
  return {.tokens = std::int64_t{record.tokens} - record.counted_tokens,
          .requests = 1,
          .prompts = record.prompts,
          .sequences = record.sequences,
          .prompt_tokens = record.prompt_tokens,
          .prompt_positions = record.prompt_positions,
          .trimmable_positions = record.trimmable_positions,
          .finished_slots = record.finished_slots,
          .token_squares = 1.0 * record.sequences * record.rms_length * record.rms_length,
          .longest = record.longest,
          .cache_kib = record.cache_kib,
          .uncached_requests = record.uses_cache != 0 ? 0 : 1,
          .streamed_requests = record.is_streamed != 0 ? 1 : 0,
          .body_kiloweights = record.body_kiloweights,
          .head_kiloweights = record.head_kiloweights,
          .place = std::move(place),
          .request_tokens = {record.tokens}};
}

void merge(GenerationTotals& into, const GenerationTotals& later) {
  using R = GenerationTotals;
  constexpr std::size_t kMostExactTimes = 500;
  for (const auto sum :
       {&R::tokens, &R::prefills, &R::prefill_ns, &R::decode_steps, &R::decode_sequences, &R::decode_ns,
        &R::sampling_ns, &R::requests, &R::prompts, &R::sequences, &R::prompt_tokens, &R::prompt_positions,
        &R::trimmable_positions, &R::finished_slots, &R::uncached_requests, &R::streamed_requests})
    into.*sum += later.*sum;
  for (const auto sum : {&R::lengths, &R::length_squares, &R::length_times, &R::token_squares}) into.*sum += later.*sum;
  for (const auto most : {&R::last_ns, &R::longest, &R::cache_kib, &R::body_kiloweights, &R::head_kiloweights})
    into.*most = std::max(into.*most, later.*most);
  into.first_ns = std::min(into.first_ns, later.first_ns);
  into.first_token.merge(later.first_token);
  into.between_tokens.merge(later.between_tokens);
  if (!later.place.empty()) into.place = later.place;
  for (const auto& [list, most] : {std::pair{&R::request_starts, std::size_t{2}},
                                   {&R::first_token_times, kMostExactTimes},
                                   {&R::request_tokens, 1}}) {
    for (const std::int64_t value : later.*list) {
      if ((into.*list).size() < most) (into.*list).push_back(value);
    }
  }
}

void merge(MapTotals& into, const MapTotals& later) {
  into.calls += later.calls;
  into.items += later.items;
  into.total_ns += later.total_ns;
  into.send_ns = std::max(into.send_ns, later.send_ns);
  into.first_ns = std::min(into.first_ns, later.first_ns);
  into.last_ns = std::max(into.last_ns, later.last_ns);
}

void merge(CompileTotals& into, const CompileTotals& later) {
  into.count += later.count;
  into.total_ns += later.total_ns;
}

}  // namespace stallwatch
