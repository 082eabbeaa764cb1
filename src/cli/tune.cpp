#include <format>
#include <fstream>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/installation.hpp"
#include "cli/job_options.hpp"
#include "cli/output.hpp"
#include "cli/remote.hpp"
#include "runs/remote.hpp"
#include "runs/tuned_file.hpp"
#include "system/machine.hpp"
#include "trials/live_job.hpp"
#include "tuning/search.hpp"
#include "view/tuning.hpp"

namespace stallwatch::cli {
namespace {

namespace fs = std::filesystem;

std::vector<Setting> parse_setting_lists(const std::vector<std::string>& lists) {
  std::vector<Setting> settings;
  for (const std::string& list : lists) {
    for (const std::string_view name : split(list, ", ")) settings.push_back(parse_tunable_setting(name));
  }
  return settings;
}

void check_tuned_path(const fs::path& path) {
  std::error_code absent;
  const fs::path folder = fs::absolute(path).parent_path();
  const bool is_writable =
      fs::exists(path, absent) ? access(path.c_str(), W_OK) == 0 : access(folder.c_str(), W_OK) == 0;
  if (!is_writable || fs::is_directory(path, absent))
    throw bad_input(std::format("cannot write {}. Choose another file with -o", path.string()));
  // A slip such as `-o train.py` must not cost the user a file.
  if (fs::is_regular_file(path, absent) && fs::file_size(path) > 0) {
    try {
      read_tuned_file(path);
    } catch (const Error&) {
      throw bad_input(std::format("{} exists and is no tuned file. Choose another with -o", path.string()));
    }
  }
}

void write_whole(const fs::path& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) throw system_failure("cannot write " + path.string());
}

// The other machine runs `tune` itself, as an ordinary remote job that leaves its two outputs among its results.
int tune_remotely(const TuneOptions& options) {
  const std::string name = fs::path(options.output).filename();
  RunOptions job = options.job;
  job.command = {"sh",       "-c",          R"(exec "${STALLWATCH_HOME%/*}/tool/bin/stallwatch" "$@")",
                 "sh",       "tune",        "-o",
                 name,       "--json-to",   name + ".json",
                 "--budget", options.budget};
  for (const auto& [flag, lists] : {std::pair{"--only=", &options.only}, {"--skip=", &options.skip}}) {
    if (!lists->empty()) job.command.push_back(flag + join(*lists, ","));
  }
  if (job.price) job.command.push_back("--price=" + *job.price);
  job.command.emplace_back("--");
  job.command.insert(job.command.end(), options.job.command.begin(), options.job.command.end());
  job.name = "tune";
  job.without = {"hooks", "stacks", "nvml"};
  job.no_verdict = true;
  job.more_results = {name, name + ".json"};
  fs::path fetched;
  job.when_fetched = [&](const fs::path& folder) { fetched = folder; };
  const Descriptor own_output(dup(STDOUT_FILENO));
  if (options.json) dup2(STDERR_FILENO, STDOUT_FILENO);
  const int status = run(job);
  dup2(own_output.get(), STDOUT_FILENO);
  if (status != 0 || job.dry_run) return status;
  const auto contents_of = [&](const std::string& file) {
    const Descriptor opened = open_to_read(fetched / file);
    if (!opened) throw Error(std::format("{} did not come back from {}", file, job.on.value_or("")));
    return opened.read_at(0, fs::file_size(fetched / file));
  };
  write_whole(options.output, contents_of(name));
  tell(std::format("wrote {}; apply it there with `stallwatch run --on {} --apply {} -- ...`", options.output,
                   job.on.value_or(""), quote_for_shell({options.output})));
  if (options.json) print_data(contents_of(name + ".json"));
  return 0;
}

}  // namespace

int tune(const TuneOptions& options) {
  if (options.job.command.empty()) throw bad_input("no command to tune. Example: stallwatch tune -- python train.py");
  const Nanos budget = parse_duration(options.budget);
  if (budget == 0) throw bad_input("--budget must be a positive duration, such as 5m");
  const Figure usd_per_hour = options.job.price.transform(parse_price);
  Progress progress;
  const auto say = [&](const std::string& text) {
    progress.wipe();
    tell(text);
  };
  const tuning::SearchPlan plan{
      .budget_s = static_cast<double>(budget) / kSecond,
      .only = parse_setting_lists(options.only),
      .skipped = parse_setting_lists(options.skip),
      .trying = [&](const tuning::Trial& trial) { progress.show("trying " + name_trial(trial)); },
      .tried =
          [&](const tuning::Trial& trial) { say(std::format("{}: {}", name_trial(trial), describe_outcome(trial))); },
      .confirming = [&](const tuning::Config& config) { say("confirming " + join(spell_settings(config), ", ")); }};
  check_tuned_path(options.output);
  if (options.job.on) return tune_remotely(options);
  if (options.job.gpus || options.job.dry_run) throw bad_input("--gpus and --dry-run require --on TARGET");
  if (is_disabled()) throw bad_input("STALLWATCH_DISABLE is set, and tune needs the hooks");

  Launch job{
      .command = options.job.command, .package = package_folder(), .warn = say, .conclude = [](const fs::path&) {}};
  job.environment = parse_environment(options.job);
  job.secrets = secrets_of(job);
  job.profile = plan_profiles(job, false);
  say(std::format("trying settings for up to {}; Ctrl-C gives the best so far", format_duration(plan.budget_s)));
  say("each trial's writes to files are undone, and wandb, MLflow and hub uploads are off");
  say("it cannot undo a request to a server, such as a write to a database or a bucket");
  progress.show("waiting for the job's first steps");
  for (const Setting setting : plan.only)
    job.environment["STALLWATCH_ONLY"] += std::string(traits_of(setting).name) + ',';
  LiveJob live(job, budget, !plan.only.empty());
  tuning::Tuning result = tuning::search(live, plan);
  live.finish();
  progress.wipe();

  result.command = job.secrets.mask_command(job.command);
  result.machine = describe_processor() + (live.gpu().empty() ? "" : ", " + live.gpu());
  result.host = host_name();
  result.measured_at_unix_s = unix_now();
  result.file = options.output;
  result.usd_per_hour = usd_per_hour;
  write_whole(options.output, render_tuned_file(result));
  if (options.json_file) write_whole(*options.json_file, render_json(result));
  print_data(options.json ? render_json(result) : render_text(result, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
