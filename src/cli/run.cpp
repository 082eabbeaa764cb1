#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <format>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "record/detaching.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "record/launcher.hpp"
#include "runs/open.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {
namespace {

std::vector<std::string> parse_parts(const std::vector<std::string>& lists) {
  const std::vector<std::string> known{
      "threading",   "locks",      "queue",       "multiprocessing", "futures",    "onnxruntime",
      "torch",       "dataloader", "distributed", "transformers",    "accelerate", "lightning",
      "ultralytics", "loggers",    "tqdm",        "messages",        "nvtx",       "nvml",
      "cuda",        "asyncio",    "uvicorn",     "hooks",           "stacks"};
  std::vector<std::string> parts;
  for (const std::string& list : lists) {
    for (const std::string_view word : split(list, ", ")) {
      parts.push_back(lowercase(word));
      if (!std::ranges::contains(known, parts.back())) {
        throw bad_input(std::format("--without does not know '{}'; the parts are {}", word, join(known, ", ")));
      }
    }
  }
  return parts;
}

std::vector<std::string> words_of(const RunOptions& options) {
  std::vector<std::string> words;
  for (const auto& [flag, value] : {std::pair{"--name=", options.name},
                                    {"--price=", options.price},
                                    {"--for=", options.trial},
                                    {"--total-steps=", options.total_steps}}) {
    if (value) words.push_back(flag + *value);
  }
  if (!options.without.empty()) words.push_back("--without=" + join(options.without, ","));
  if (options.kernels) words.emplace_back("--kernels");
  return words;
}

bool is_disabled() {
  const char* value = std::getenv("STALLWATCH_DISABLE");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

}  // namespace

void print_verdict(const std::filesystem::path& folder) {
  std::fputs(('\n' + render_text(open_report(find_run(runs_home(), folder)), style_for(stderr))).c_str(), stderr);
}

std::int64_t parse_steps(const std::string& text) {
  std::string digits = text;
  std::erase_if(digits, [](char letter) { return letter == '_' || letter == ','; });
  const auto steps = parse_integer(digits);
  if (steps > 0 && steps <= UINT32_MAX) return *steps;
  throw bad_input(std::format("--total-steps takes a whole number above zero, such as 10000, not '{}'", text));
}

double parse_price(const std::string& text) {
  std::string_view number = text;
  if (number.starts_with('$')) number.remove_prefix(1);
  double price = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), price);
  const bool is_plausible = price >= 0 && price < 1e9;  // and not NaN
  if (error != std::errc{} || end != number.end() || !is_plausible) {
    throw bad_input(std::format("--price takes dollars an hour, such as 2.49, not '{}'", text));
  }
  return price;
}

int run(const RunOptions& options) {
  if (options.command.empty()) throw bad_input("no command to run; try: stallwatch run -- python script.py");
  if (options.name) check_run_name(*options.name);
  if (options.join) check_run_name(*options.join);
  Launch job{.command = options.command,
             .name = options.name.value_or(""),
             .usd_per_hour = options.price.transform(parse_price),
             .total_steps = options.total_steps.transform(parse_steps),
             .join = options.join,
             .trial = options.trial.transform(parse_duration),
             .without = parse_parts(options.without),
             .traces_kernels = options.kernels,
             .options = words_of(options),
             .warn =
                 [&](const std::string& message) {
                   if (!options.quiet) tell(message);
                 },
             .conclude =
                 [&](const std::filesystem::path& folder) {
                   if (!options.quiet) print_verdict(folder);
                 }};
  if (job.trial == 0) throw bad_input("--for takes a duration above zero, such as 30s");
  if (job.traces_kernels && std::ranges::contains(job.without, "hooks"))
    throw bad_input("--kernels is a hook, so it cannot go with --without hooks");
  if (is_disabled() && options.detach)
    throw bad_input("--detach keeps the output in a run, and STALLWATCH_DISABLE makes none");
  if (is_disabled()) become_job(job.command, current_environment());
  try {
    if (!std::ranges::contains(job.without, "hooks")) job.package = package_folder();
  } catch (const std::exception& error) {
    job.warn(std::string(error.what()) + "; Python is only sampled");
  }
  if (!options.detach) return launch(job);
  const std::string name = launch_detached(job);
  print_data(name + '\n');
  job.warn("started; see `stallwatch top`, `stallwatch logs -f` and `stallwatch stop " + quote_for_shell({name}) + '`');
  return 0;
}

}  // namespace stallwatch::cli
