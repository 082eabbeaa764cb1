// The commands `model` and `bench`, which share most of their options.
#include <charconv>
#include <format>

#include "analysis/analyze.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "events/clock.hpp"
#include "inference/auto_provider.hpp"
#include "inference/bench/bench.hpp"
#include "record/job_environment.hpp"
#include "record/recording.hpp"
#include "runs/folder.hpp"
#include "store/summary_writer.hpp"
#include "view/json.hpp"
#include "view/models.hpp"

namespace stallwatch::cli {
namespace {

std::int64_t parse_count(const char* option, const std::string& text, std::int64_t most) {
  const auto count = parse_integer(text);
  if (count > 0 && count <= most) return *count;
  throw bad_input(std::format("{} must be an integer from 1 to {}, not '{}'", option, most, text));
}

double parse_rate(const std::string& text) {
  double rate = 0;
  const std::string_view unit(std::from_chars(text.data(), text.data() + text.size(), rate).ptr);
  if (rate >= 0.1 && rate <= 1e8 && (unit.empty() || unit == "/s")) return rate;
  throw bad_input(std::format("--rate must be at least 0.1 requests a second, not '{}'", text));
}

// Requires a unit, because a bare number means seconds in other options, while most users mean milliseconds here.
Nanos parse_latency(const std::string& text) {
  if (text.find_first_not_of("0123456789. ") == std::string::npos)
    throw bad_input(std::format("--max-latency needs a unit, such as {}ms", text));
  const Nanos latency = parse_duration(text);
  if (latency <= 0) throw bad_input("--max-latency must be a positive duration, such as 20ms");
  return latency;
}

std::pair<std::string, std::string> parse_pair(const char* option, const std::string& text, const char* example) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0)
    throw bad_input(std::format("{} expects {}, not '{}'", option, example, text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

inference::ModelOptions parse_options(const ModelCommandOptions& given) {
  setenv("ORT_DISABLE_TELEMETRY", "1", 0);  // Our own commands send no telemetry unless the user has asked for it.
  inference::hint_at_runtime(find_python_package("onnxruntime"));
  inference::ModelOptions options;
  options.providers = inference::providers_named(given.providers);
  for (const std::string& text : given.provider_options) {
    if (options.providers.empty()) throw bad_input("--option requires --provider");
    options.provider_options[options.providers.front()].insert(parse_pair("--option", text, "KEY=VALUE"));
  }
  for (const std::string& text : given.sizes) {
    const auto [name, size] = parse_pair("--size", text, "NAME=N, such as sequence_length=64");
    options.sizes[name] = size == "0" ? 0 : parse_count("--size", size, INT32_MAX);
  }
  if (given.threads) options.threads = static_cast<int>(parse_count("--threads", *given.threads, 1024));
  return options;
}

// Returns the extra Python arguments that load the model as it was measured.
std::vector<std::string> other_arguments(const inference::ModelOptions& options) {
  std::vector<std::string> arguments;
  const auto add = [&](const char* name, const auto& pairs, const auto& write) {
    std::vector<std::string> entries;
    entries.reserve(pairs.size());
    for (const auto& [key, value] : pairs) entries.push_back(quote_for_python(key) + ": " + write(value));
    if (!entries.empty()) arguments.push_back(std::format("{}={{{}}}", name, join(entries, ", ")));
  };
  for (const auto& [provider, pairs] : options.provider_options) add("options", pairs, quote_for_python);
  add("sizes", options.sizes, [](std::int64_t size) { return std::to_string(size); });
  return arguments;
}

void store(Run& run) {
  const auto folder = create_run_folder(runs_home(), run.start.name);
  run.start.name = folder.filename();
  SummaryWriter summary(claim_summary(folder, run.start.host));
  summary.write(run.start);
  for (const Totals& interval : run.intervals) summary.write(interval);
  summary.write(run.notes);
  summary.write(run.inference);
  summary.write(*run.ending, {});
}

}  // namespace

int describe_model(const ModelCommandOptions& given) {
  const auto file = inference::open_model_file(given.path, inference::kMostUnpackedBytes);
  inference::ModelOptions options = parse_options(given);
  ModelDescription description;
  try {
    description = inference::load_model(file, options)->description;
  } catch (const inference::ModelError& error) {
    // Describe the model without running it, because the user needs to see its inputs to fix the error.
    const bool lacks_an_input = error.code == STALLWATCH_WRONG_INPUT && options.sizes.empty();
    if (error.code != STALLWATCH_INFERENCE_FAILED && error.code != STALLWATCH_TOO_LARGE && !lacks_an_input) throw;
    options.warms_up = false;
    description = inference::load_model(file, options)->description;
    description.warm_up_error = error.what();
  }
  print_data(given.json ? render_json(description) : render_text(description, style_for(stdout)));
  if (description.warm_up_error.empty()) return 0;
  throw Error(description.warm_up_error);
}

int bench(const BenchOptions& given) {
  const Nanos began = monotonic_now();
  if (given.name) check_run_name(*given.name);
  const auto price = given.price.transform(parse_price);
  const auto count = [](const char* option, const std::optional<std::string>& text, std::int64_t most) {
    return text.transform([&](const std::string& digits) { return parse_count(option, digits, most); });
  };
  inference::BenchPlan plan{.path = given.model.path,
                            .space = {.threads = count("--threads", given.model.threads, 1024),
                                      .batch = count("--batch", given.batch, 1 << 20),
                                      .sessions = count("--sessions", given.sessions, 256),
                                      .max_latency_ns = given.max_latency.transform(parse_latency),
                                      .rate_per_s = given.rate.transform(parse_rate),
                                      .is_grid = given.grid}};
  inference::check_model_path(plan.path);
  plan.options = parse_options(given.model);
  plan.space.providers = plan.options.providers;
  Run run;
  {
    Progress progress;
    plan.progress = [&](const std::string& text) { progress.show(text); };
    run = inference::bench(plan);
  }
  run.inference.benches.front().other_arguments = other_arguments(plan.options);
  run.start = describe_start(given.name.value_or(""), {"bench", plan.path}, Secrets(current_environment()), began);
  run.start.source = Source::bench;
  run.start.usd_per_hour = price;
  run.ending = {.wall_ns = monotonic_now() - began, .exit_code = 0};
  try {
    store(run);
  } catch (const std::exception& error) {
    tell(std::string(error.what()) + "; the benchmark was not saved");
    run.start.name.clear();
  }
  const Report report = analyze(run);
  print_data(given.model.json ? render_bench_json(report) : render_bench(report, style_for(stdout)));
  return report.bench->facts.best ? 0 : 1;
}

}  // namespace stallwatch::cli
