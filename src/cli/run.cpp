#include <algorithm>
#include <cstdlib>
#include <format>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/installation.hpp"
#include "cli/job_options.hpp"
#include "cli/output.hpp"
#include "cli/remote.hpp"
#include "record/detaching.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "record/launcher.hpp"
#include "runs/open.hpp"
#include "runs/remote.hpp"
#include "runs/secrets.hpp"
#include "targets/agent/script.hpp"
#include "trials/live_job.hpp"
#include "view/text.hpp"

namespace stallwatch::cli {
namespace {

std::vector<std::string> parse_parts(const std::vector<std::string>& lists) {
  std::vector<std::string> parts;
  for (const std::string& list : lists) {
    for (const std::string_view word : split(list, ", ")) {
      parts.push_back(lowercase(word));
      if (!std::ranges::contains(kParts, parts.back())) {
        throw bad_input(std::format("unknown part '{}' in --without. Choose from: {}", word,
                                    join({kParts.begin(), kParts.end()}, ", ")));
      }
    }
  }
  return parts;
}

// Returns the flags that control how the job is run and guarded, on whichever machine it runs.
std::vector<std::string> flags_of(const RunOptions& options) {
  std::vector<std::string> words;
  for (const auto& [flag, value] : {std::pair{"--name=", options.name},
                                    {"--price=", options.price},
                                    {"--for=", options.trial},
                                    {"--total-steps=", options.total_steps},
                                    {"--max-cost=", options.max_cost},
                                    {"--max-time=", options.max_time},
                                    {"--checkpoint-signal=", options.checkpoint_signal}}) {
    if (value) words.push_back(flag + *value);
  }
  for (const std::string& rule : options.stop_if) words.push_back("--stop-if=" + rule);
  for (const std::string& rule : options.alert_if) words.push_back("--alert-if=" + rule);
  if (!options.without.empty()) words.push_back("--without=" + join(options.without, ","));
  for (const std::string& setting : options.set) words.push_back(kSetOption + setting);
  if (options.profile) words.emplace_back("--profile");
  if (options.kernels) words.emplace_back("--kernels");
  return words;
}

// Returns the flags to store for restarting the job. --notify is left out because it may hold a token.
std::vector<std::string> flags_to_store(const RunOptions& options, Secrets secrets) {
  std::vector<std::string> words = flags_of(options);
  if (options.on) words.push_back("--on=" + *options.on);
  if (options.gpus) words.push_back("--gpus=" + *options.gpus);
  for (const std::string& entry : secrets.mask_command(options.env)) words.push_back("--env=" + entry);
  for (const std::string& name : options.secrets) words.push_back("--secret=" + name);
  return words;
}

int parse_signal(const std::string& text) {
  const std::map<std::string, int> known{{"usr1", SIGUSR1}, {"usr2", SIGUSR2}, {"term", SIGTERM},
                                         {"int", SIGINT},   {"hup", SIGHUP},   {"quit", SIGQUIT}};
  const std::string name = lowercase(text);
  for (const auto& [word, number] : known) {
    if (name == word || name == "sig" + word || parse_integer(name) == number) return number;
  }
  throw bad_input(std::format("--checkpoint-signal must be USR1, USR2, TERM, INT, HUP or QUIT, not '{}'", text));
}

void add_guard(Launch& job, const RunOptions& options) {
  job.max_time = options.max_time.transform(parse_duration);
  if (options.max_cost) job.max_cost = parse_dollars(*options.max_cost, "--max-cost");
  if (job.max_time == 0 || job.max_cost == 0.0) throw bad_input("--max-time and --max-cost must be greater than zero");
  if (job.max_cost && !options.on && job.usd_per_hour <= 0.0)
    throw bad_input("--max-cost needs this machine's hourly price. Add --price");
  GuardOptions& guard = job.guard;
  for (const std::string& rule : options.stop_if) guard.rules.push_back(parse_rule(rule, true));
  for (const std::string& rule : options.alert_if) guard.rules.push_back(parse_rule(rule, false));
  guard.checkpoint_signal = options.checkpoint_signal.transform(parse_signal).value_or(0);
  if (options.checkpoint_signal && !job.max_time && !job.max_cost && !options.on && !options.end_by)
    throw bad_input("--checkpoint-signal is sent before a limit is reached, so it requires --max-time or --max-cost");
  guard.notify = options.notify.value_or(environment_variable(kNotifyVariable));
  if (options.end_by) {
    const std::size_t space = options.end_by->find(' ');
    const std::int64_t left_s = parse_integer(options.end_by->substr(0, space)).value_or(0) - unix_now();
    guard.cap = {.at = std::max<Nanos>(left_s, 0) * kSecond, .words = options.end_by->substr(space + 1)};
  }
}

}  // namespace

void print_verdict(const std::filesystem::path& folder) {
  std::fputs(('\n' + render_text(open_report(find_run(runs_home(), folder)), style_for(stderr))).c_str(), stderr);
}

int run(const RunOptions& given) {
  RunOptions options = given.on ? with_defaults_of_target(given) : given;
  if (options.command.empty()) throw bad_input("no command to run. Example: stallwatch run -- python script.py");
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
             .is_supervised = !environment_variable(targets::kSupervisedVariable).empty(),
             .warn =
                 [&](const std::string& message) {
                   if (!options.quiet) tell(message);
                 },
             .conclude =
                 [&](const std::filesystem::path& folder) {
                   if (!options.quiet && !options.no_verdict) print_verdict(folder);
                 }};
  if (job.trial == 0) throw bad_input("--for must be a positive duration, such as 30s");
  if (job.traces_kernels && std::ranges::contains(job.without, "hooks"))
    throw bad_input("--kernels needs the hooks, so it cannot be combined with --without hooks");
  if (job.traces_kernels && options.profile)
    throw bad_input("--kernels cannot be combined with --profile, which records the kernels too");
  job.profile = plan_profiles(job, options.profile);
  add_guard(job, options);
  const tuning::Config settings = parse_settings(options, job.warn);
  if (!settings.empty() && std::ranges::contains(job.without, "hooks"))
    throw bad_input("--apply and --set need the hooks, so they cannot be combined with --without hooks");
  options.set = spell_settings(settings);
  job.environment = parse_environment(options);
  job.secrets = secrets_of(job);
  job.options = flags_to_store(options, job.secrets);
  unsetenv(targets::kSupervisedVariable);
  if (options.on) return run_remote(options, job, flags_of(options));
  if (options.gpus || options.keep || options.dry_run)
    throw bad_input("--gpus, --keep and --dry-run require --on TARGET");
  if (!settings.empty()) pass_settings(job, settings);
  if (is_disabled() && !settings.empty()) job.warn("STALLWATCH_DISABLE is set, so no setting is applied");
  for (const auto& [name, value] : job.environment) setenv(name.c_str(), value.c_str(), 1);
  if (is_disabled() && (job.max_time || job.max_cost || !job.guard.rules.empty()))
    job.warn("STALLWATCH_DISABLE is set, so the limits and rules are disabled too");
  if (is_disabled() && options.detach)
    throw bad_input("--detach stores the output in a run, so it cannot be used with STALLWATCH_DISABLE");
  if (is_disabled()) become_job(job.command, current_environment());
  try {
    if (!std::ranges::contains(job.without, "hooks")) job.package = package_folder();
  } catch (const std::exception& error) {
    job.warn(std::string(error.what()) + "; running without the Python hooks");
  }
  if (!options.detach) return launch(job);
  const std::string name = launch_detached(job);
  print_data(name + '\n');
  job.warn("started; see `stallwatch top`, `stallwatch logs -f` and `stallwatch stop " + quote_for_shell({name}) + '`');
  return 0;
}

}  // namespace stallwatch::cli
