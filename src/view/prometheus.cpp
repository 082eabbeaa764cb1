#include "view/prometheus.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "base/text.hpp"

namespace stallwatch {
namespace {

constexpr double kMebibyte = 1 << 20;
constexpr std::size_t kMostRows = 20;  // stages, ranges or GPUs of one run

using Labels = std::vector<std::pair<const char*, std::string>>;

Figure times(Figure figure, double factor) { return figure ? Figure(*figure * factor) : std::nullopt; }

class Exposition {
 public:
  // What was not measured has no series.
  void add(const std::string& name, const char* help, const Labels& labels, Figure value) {
    constexpr std::size_t kLongestLabel = 200;
    if (!value) return;
    std::vector<std::string> pairs;
    for (const auto& [key, text] : labels) {
      std::string escaped;
      for (const char letter : valid_utf8(text.substr(0, kLongestLabel)))
        escaped += letter == '\n'                    ? "\\n"
                   : letter == '"' || letter == '\\' ? std::string{'\\', letter}
                                                     : std::string{letter};
      pairs.push_back(std::format("{}=\"{}\"", key, escaped));
    }
    Family& family = families_["stallwatch_" + name];
    family.help = help;
    family.series.try_emplace(pairs.empty() ? "" : '{' + join(pairs, ",") + '}', *value);
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += std::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, family.help,
                          name.ends_with("_total") ? "counter" : "gauge");
      for (const auto& [labels, value] : family.series) {
        const std::string number = std::isnan(value)   ? "NaN"
                                   : std::isinf(value) ? value > 0 ? "+Inf" : "-Inf"
                                                       : std::format("{}", value);
        text += std::format("{}{} {}\n", name, labels, number);
      }
    }
    return text;
  }

 private:
  struct Family {
    const char* help = "";
    std::map<std::string, double> series;
  };

  std::map<std::string, Family> families_;
};

template <class Row>
std::vector<Row> largest(std::vector<Row> rows, auto size) {
  std::ranges::stable_sort(rows, std::greater{}, size);
  rows.resize(std::min(rows.size(), kMostRows));
  return rows;
}

class RunSeries {
 public:
  RunSeries(Exposition& page, const ServedRun& run) : page_(page), whole_(run.whole), recent_(run.recent) {}

  void add_all() {
    add("run_info", "1 for each live run.", 1,
        {{"state", whole_.run.state}, {"target", whole_.run.machine ? whole_.run.machine->target : "local"}});
    add("run_duration_seconds", "The time recorded.", whole_.run.wall_s);
    add("cause", "1 for what limits or endangers the job.", 1, {{"cause", name_of(whole_.verdict.cause)}});
    add_pace();
    add_generation();
    add_memory();
    add_ranges();
    add_cost();
  }

 private:
  void add(const std::string& name, const char* help, Figure value, Labels labels = {}) {
    labels.insert(labels.begin(), {"run", whole_.run.name});
    page_.add(name, help, labels, value);
  }

  void add_pace() {
    if (const auto& pace = whole_.throughput) {
      const Throughput lately = recent_.throughput.value_or(Throughput{});
      const bool stands = lately.count == 0 || whole_.verdict.cause == Cause::hang;
      add("progress_total", "Steps or items done.", static_cast<double>(pace->count), {{"unit", pace->unit}});
      add("throughput_per_second", "Steps or items in the last minute's steady part.", stands ? 0 : lately.per_s,
          {{"unit", pace->unit}});
      add("tokens_per_second", "Tokens, likewise.", stands ? times(pace->tokens_per_s, 0) : lately.tokens_per_s);
    }
    if (const auto& training = recent_.training; training && !training->by_rank.empty()) {
      for (std::size_t phase = 0; phase < kReportedPhases; ++phase) {
        add("phase_ratio", "A phase's share of the last minute.", training->by_rank[training->lead].phases[phase],
            {{"phase", std::string(name_of(static_cast<Phase>(phase)))}});
      }
    }
    for (const StageReport& stage : largest(recent_.stages, &StageReport::exec_share)) {
      const char* help = "The share of the last minute that a stage did not compute, by why.";
      add("stall_ratio", help, stage.starved_share, {{"stage", stage.name}, {"why", "starved"}});
      add("stall_ratio", help, stage.blocked_share, {{"stage", stage.name}, {"why", "blocked"}});
      add("stall_ratio", help, stage.time.busy() - stage.time.computing, {{"stage", stage.name}, {"why", "waiting"}});
    }
    for (const MetricTotals& metric : whole_.metrics) {
      if (metric.name == "loss") add("loss", "The latest training loss.", metric.last);
      if (metric.name == "eval_loss") add("eval_loss", "The latest evaluation loss.", metric.last);
    }
  }

  void add_generation() {
    if (!whole_.generation) return;
    const GenerationReport& all = *whole_.generation;
    add("generation_requests_total", "Calls of generate.", static_cast<double>(all.requests));
    if (all.batch_size) add("prompt_tokens_total", "Without padding.", static_cast<double>(all.prompt_tokens));
    add("generated_tokens_total", "Without padding.", static_cast<double>(all.generated_tokens));
    add("kv_cache_bytes", "The largest of any request.", times(all.kv_cache_mib, kMebibyte));
    if (!recent_.generation) return;
    const GenerationReport& lately = *recent_.generation;
    for (const auto& [percentile, first, between] : {std::tuple{"50", lately.ttft_p50_ms, lately.inter_token_p50_ms},
                                                     {"99", lately.ttft_p99_ms, lately.inter_token_p99_ms}}) {
      add("time_to_first_token_seconds", "Over the last minute.", times(first, 1e-3), {{"percentile", percentile}});
      add("inter_token_seconds", "Over the last minute.", times(between, 1e-3), {{"percentile", percentile}});
    }
    add("prefill_ratio", "Prefill's share of the last minute's time in generate.", lately.prefill_share);
    add("generation_batch_size", "The mean prompts of a request in the last minute.", lately.batch_size);
    add("million_tokens_dollars", "At the last minute's rate.", lately.usd_per_million_tokens);
  }

  void add_memory() {
    add("memory_bytes", "The job's highest resident memory in the last minute.",
        times(recent_.memory.peak_rss_mib, kMebibyte));
    add("memory_limit_bytes", "What it may use.", times(whole_.memory.limit_mib, kMebibyte));
    add("memory_full_in_seconds", "The time left, if its memory grows.",
        whole_.memory.growth ? whole_.memory.growth->full_in_s : std::nullopt);
    for (const GpuReport& gpu : recent_.gpus | std::views::take(kMostRows)) {
      const Labels labels{{"gpu", gpu.uuid.value_or(std::to_string(gpu.index))}};
      add("gpu_utilization_ratio", "As the driver tells it, over the last minute.", times(gpu.utilization_pct, 0.01),
          labels);
      add("gpu_busy_ratio", "The share of the last minute that it ran the job's work.", gpu.busy_share, labels);
      add("gpu_memory_bytes", "The highest VRAM in the last minute.", times(gpu.peak_vram_mib, kMebibyte), labels);
      add("gpu_power_watts", "The mean over the last minute.", gpu.power_w, labels);
    }
  }

  void add_ranges() {
    for (const RangeReport& range : largest(whole_.ranges, &RangeReport::total_ms)) {
      const Labels labels{{"range", range.name}, {"domain", range.domain}, {"device", std::to_string(range.device)}};
      add("range_seconds_total", "The time in a named range; device -1 is the host.", range.total_ms / 1000, labels);
      add("range_calls_total", "How often it has ended.", static_cast<double>(range.count), labels);
    }
  }

  void add_cost() {
    if (const auto& cost = whole_.cost) {
      add("spent_dollars", "Since the machine was made, or the job began.", cost->spent_usd);
      add("price_dollars_per_hour", "Of all its hosts.", cost->usd_per_hour);
      add("projected_dollars", "By the last step.", cost->projected_usd);
    }
    if (const auto& machine = whole_.run.machine) {
      add("machine_info", "1 for the state of a run's machine.", 1,
          {{"kind", machine->kind}, {"state", machine->state}});
      add("machine_deadline_timestamp_seconds", "When its watchdog ends it.", machine->deadline);
    }
  }

  Exposition& page_;
  const Report& whole_;
  const Report& recent_;
};

}  // namespace

std::string render_prometheus(const FleetView& fleet) {
  Exposition page;
  page.add("runs", "Live runs.", {}, static_cast<double>(std::ssize(fleet.runs) + fleet.left_out));
  page.add("runs_left_out", "Live runs past the limit, or unreadable.", {}, static_cast<double>(fleet.left_out));
  for (const ServedRun& run : fleet.runs) RunSeries(page, run).add_all();
  return page.text();
}

}  // namespace stallwatch
