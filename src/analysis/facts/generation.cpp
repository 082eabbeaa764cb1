#include "analysis/facts/generation.hpp"

#include <cmath>
#include <ranges>

#include "analysis/facts/parts.hpp"
#include "analysis/settings.hpp"
#include "analysis/units.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

bool has_tokens(const Totals& interval) { return !interval.generation.empty(); }

// A first request that is much shorter than the others only warms the model up.
void leave_out_warm_up(GenerationTotals& row) {
  if (row.requests < 2 || row.request_starts.size() < 2 || row.request_tokens.empty() || row.first_token_times.empty())
    return;
  const std::int64_t own = row.request_tokens.front();
  if (2 * own * (row.requests - 1) >= row.tokens - own) return;
  row.tokens -= own;
  row.first_ns = row.request_starts[1];
  row.prefill_ns -= row.first_token_times.front();
  --row.prefills;
  row.first_token_times.erase(row.first_token_times.begin());
}

Figure time_to_first_token_ms(const GenerationTotals& row, double share) {
  std::vector<Nanos> times = row.first_token_times;
  if (times.empty() || std::ssize(times) < row.prefills)
    return row.first_token.quantile_ns(share).transform([](double ns) { return ns / kMillisecond; });
  std::ranges::sort(times);
  const double place = share * static_cast<double>(times.size() - 1);
  const auto at = [&](double index) { return static_cast<double>(times[static_cast<std::size_t>(index)]); };
  return std::lerp(at(std::floor(place)), at(std::ceil(place)), place - std::floor(place)) / kMillisecond;
}

double time_in(const Totals& totals, std::string_view span) {
  const auto range = std::ranges::find(totals.ranges, span, &RangeTotals::name);
  return range != totals.ranges.end() ? seconds(range->total_ns) : 0;
}

}  // namespace

Intervals generating_part(Intervals intervals, const Totals& whole) {
  if (whole.generation.empty() || whole.job.steps > 0) return {};
  const GenerationTotals& all = whole.generation.front();
  const Intervals part(std::ranges::find_if(intervals, has_tokens),
                       std::ranges::find_last_if(intervals, has_tokens).begin() + 1);
  // Loading a model may take longer than using it, so only what follows the first token is weighed against it.
  const Nanos since_first_ns = whole.end_ns - all.first_ns;
  const bool is_most = 5 * (all.prefill_ns + all.decode_ns + std::llround(kSecond * time_in(whole, "tokenize"))) >=
                       std::max(since_first_ns - kSecond, (whole.covered_ns - time_in_imports(whole)) / 3);
  return is_most ? part : Intervals{};
}

void add_generation(Measurements& measured, const Facts& facts) {
  if (facts.whole.generation.empty()) return;
  const GenerationTotals& all = facts.whole.generation.front();
  const bool is_the_job = !measured.training && has_tokens(facts.steady) &&
                          (measured.server || !generating_part(facts.run.intervals, facts.whole).empty());
  const Totals& part = is_the_job ? facts.steady : facts.whole;
  GenerationReport& report = measured.generation.emplace();
  GenerationTotals& row = report.steady = part.generation.front();
  leave_out_warm_up(row);
  report.requests = std::max(all.requests, all.prefills);
  report.prompt_tokens = all.prompt_tokens;
  report.generated_tokens = std::max<std::int64_t>(all.tokens, 0);
  report.is_the_job = is_the_job;
  report.is_on_gpu = facts.device.has_value();
  report.line = parse_place(all.place);
  if (all.requests > 0) report.batch_size = ratio(all.prompts, all.requests);
  if (all.cache_kib > 0) report.kv_cache_mib = static_cast<double>(all.cache_kib) / 1024;
  const std::string products = find_value(measured.run.settings, "product_ms").value_or("");
  for (const auto pair : split(products, ",:") | std::views::chunk(2)) {
    const Figure rows = parse_double(pair.front());
    const Figure time_ms = parse_double(pair.back());
    if (rows >= 1 && time_ms > 0) report.product_s[*rows] = *time_ms / 1000;
  }
  if (row.last_ns <= row.first_ns) return;

  const double busy_s = seconds(row.prefill_ns + row.decode_ns);
  // Between a training job's requests the time is training's.
  report.length_s = is_the_job ? seconds(row.last_ns - row.first_ns) : busy_s;
  if (row.tokens > 0) report.tokens_per_s = ratio(row.tokens, report.length_s);
  report.ttft_p50_ms = time_to_first_token_ms(row, 0.5);
  report.ttft_p99_ms = time_to_first_token_ms(row, 0.99);
  const auto in_ms = [](double ns) { return ns / kMillisecond; };
  report.inter_token_p50_ms = row.between_tokens.quantile_ns(0.5).transform(in_ms);
  report.inter_token_p99_ms = row.between_tokens.quantile_ns(0.99).transform(in_ms);
  report.prefill_share = ratio(seconds(row.prefill_ns), busy_s);
  const auto share_of = [&](double time_s) { return std::clamp(ratio(time_s, report.length_s), 0.0, 1.0); };
  report.busy_share = share_of(busy_s);
  report.streamer_share = share_of(time_in(part, "streamer"));
  report.tokenizer_share = share_of(time_in(part, "tokenize"));
  // On a GPU the host waits for the model's kernels only after it has launched the sampling.
  if (!facts.device) report.sampling_share = share_of(seconds(row.sampling_ns) - time_in(part, "streamer"));
  report.finished_share = ratio(row.finished_slots, row.finished_slots + row.tokens);
  report.prompt_padding_share = ratio(row.prompt_positions - row.prompt_tokens, row.prompt_positions);
  if (!is_the_job) return;
  measured.throughput = {.unit = "token",
                         .count = report.generated_tokens,
                         .per_s = report.tokens_per_s,
                         .tokens_per_s = report.tokens_per_s,
                         .padding_share = 1 - ratio(all.prompt_tokens + all.tokens,
                                                    all.prompt_positions + all.tokens + all.finished_slots)};
  measured.unjudged.clear();
}

}  // namespace stallwatch
