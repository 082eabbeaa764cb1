#include "analysis/facts/thread_pool.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace stallwatch {

std::optional<ThreadPool> find_thread_pool(const Facts& facts, const std::string& stage) {
  const RunSummary& run = facts.measured.run;
  const StageTotals* totals = find_stage(facts.steady, stage);
  if (totals == nullptr || stage == kLoader || stage == kEvaluationLoader) return std::nullopt;
  const auto call = std::ranges::max_element(facts.steady.ranges, {}, [&](const RangeTotals& range) {
    return range.stage == stage ? range.is_call * range.total_ns : 0;
  });
  const bool runs_a_model = call != facts.steady.ranges.end() && call->stage == stage && call->is_call != 0 &&
                            2 * call->total_ns > totals->cpu_ns + totals->run_queue_ns;
  const auto& sessions = facts.run.inference.models;
  if (const auto session = runs_a_model ? std::ranges::find(sessions, call->name, &ModelFacts::name) : sessions.end();
      session != sessions.end()) {
    if (!session->pool_threads) return std::nullopt;
    // By default a session has a thread for each physical core, which may be half of the logical ones.
    const std::int64_t threads = *session->pool_threads + 1;
    return {{.library = Framework::onnxruntime,
             .threads = threads,
             .is_limited = threads == 1 || facts.steady.job.cores > 2 * threads}};
  }
  const std::string variable = find_value(run.settings, "thread_variable").value_or("");
  const bool was_set = find_value(run.settings, "threads_line") || find_value(run.settings, "threads_set_by");
  if (const auto threads = current_count(run, Setting::threads); threads && (runs_a_model || stage == kTrainer))
    return {{.library = Framework::torch, .threads = *threads, .is_limited = was_set || !variable.empty()}};
  const auto threads = parse_integer(variable.substr(variable.find('=') + 1));
  if (threads < 1) return std::nullopt;
  return {{.library = Framework::native, .threads = *threads, .is_limited = true}};
}

}  // namespace stallwatch
