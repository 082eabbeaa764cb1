#include <climits>
#include <format>

#include "base/files.hpp"
#include "cli/arguments.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "cli/remote.hpp"
#include "events/clock.hpp"
#include "record/interruptions.hpp"
#include "record/recording.hpp"
#include "runs/output_file.hpp"
#include "runs/remote.hpp"
#include "runs/secrets.hpp"
#include "store/layout.hpp"
#include "targets/agent/sbatch.hpp"
#include "targets/runpod/api.hpp"
#include "targets/runpod/budget.hpp"
#include "targets/selection.hpp"
#include "targets/supervisor.hpp"
#include "view/machine.hpp"

namespace stallwatch::cli {
namespace {

namespace fs = std::filesystem;
using targets::Submission;

std::string format_seconds(std::int64_t seconds) { return format_duration(static_cast<double>(seconds)); }

// Marks the secrets that appear in the command or in --env, so that the remote recorder masks them although it lacks
// our variables. This sends nothing new, since those values are in the command already.
void mark_secrets_in_use(Submission& submission, const Secrets& secrets) {
  std::vector<std::string> texts = submission.command;
  for (const auto& [name, value] : submission.environment) texts.push_back(value);
  for (int count = 0; const Secrets::Secret& secret : secrets.found_in(texts)) {
    const auto own = submission.environment.find(secret.name);
    const bool is_known_there =
        secret.name.empty() || (own != submission.environment.end() && own->second.contains(secret.value));
    if (!is_known_there) submission.environment[std::format("STALLWATCH_SECRET_{}", ++count)] = secret.value;
  }
}

Submission make_submission(const RunOptions& options, const Launch& job, std::vector<std::string> words) {
  Submission submission{
      .target = targets::outside_home(find_target(fs::current_path(), *options.on), fs::current_path()),
      .options = std::move(words),
      .command = job.command,
      .environment = job.environment,
      .package = package_folder(),
      .max_cost = job.max_cost,
      .max_time_s = job.max_time.transform([](Nanos time) { return (time + kSecond - 1) / kSecond; })};
  const Target& target = submission.target;
  const bool is_rented = target.kind == "runpod";
  if (options.gpus) {
    submission.gpus = parse_integer(*options.gpus);
    if (submission.gpus < 1 || submission.gpus > 64)
      throw bad_input(std::format("--gpus must be an integer from 1 to 64, not '{}'", *options.gpus));
    if (target.kind == "ssh")
      throw bad_input("--gpus applies only to Slurm and RunPod. Over ssh, use --env CUDA_VISIBLE_DEVICES=0,1");
  }
  if (is_rented && job.usd_per_hour)
    throw bad_input(
        "--price does not apply to a pod, whose price comes from RunPod. To limit it, set max_price in "
        "stallwatch.toml");
  if (!is_rented && !job.usd_per_hour && target.price)
    submission.options.push_back(std::format("--price={}", *target.price));
  if (!is_rented && job.max_cost && job.usd_per_hour.value_or(target.price.value_or(0)) <= 0)
    throw bad_input("--max-cost needs the machine's hourly price. Add --price, or set price in stallwatch.toml");
  // A pod is billed from its creation, so its cost limit is enforced through its deadline and not by the remote guard.
  std::erase_if(submission.options, [&](const std::string& word) {
    return word.starts_with("--name=") || (is_rented && word.starts_with("--max-cost="));
  });
  if (!job.guard.notify.empty()) submission.environment[kNotifyVariable] = job.guard.notify;
  mark_secrets_in_use(submission, job.secrets);
  submission.start_in = fs::current_path().lexically_relative(target.project);
  for (const std::string& file : target.results.empty() ? target.results : options.more_results)
    submission.target.results.push_back((fs::path(submission.start_in) / file).lexically_normal());
  targets::check_sbatch_options(target.sbatch);
  return submission;
}

// Chooses the offers and adds them to `plan`. Returns a warning, or an empty string.
std::string plan_pod(Submission& submission, bool is_kept, Lines& plan) {
  const Target& target = submission.target;
  std::vector<std::string> excluded;
  const targets::RunPod api(targets::RunPod::address(), target.timeout_s);
  submission.offers = choose_offers(submission, api.prices(target.cloud), excluded);
  if (!target.network_volume.empty()) {
    const auto data_center = api.data_center_of(target.network_volume);
    if (!data_center)
      throw bad_input(std::format("RunPod has no network volume with the id '{}'", target.network_volume));
    submission.data_center = *data_center;
  }
  std::int64_t grace_s = target.grace_s;
  for (const char* label = "Machine"; const targets::Offer& offer : submission.offers) {
    const targets::PodBudget budget = budget_of(submission, offer.usd_per_hour);
    if (budget.life_s < targets::kShortestLifeSeconds)
      throw bad_input(std::format("{} buys only {} of {}", budget.limit, format_seconds(budget.life_s), offer.gpu));
    grace_s = std::min(grace_s, budget.grace_s);
    add_labelled(plan, std::exchange(label, "Fallback"),
                 std::format("{} × {} at {} an hour, {}", submission.gpus.value_or(1), offer.gpu,
                             format_dollars(budget.usd_per_hour),
                             is_kept ? "with no time limit once the job has started"
                                     : std::format("for at most {} and {} ({})", format_seconds(budget.life_s),
                                                   format_dollars(budget.most_usd()), budget.limit)),
                 3, {});
  }
  add_labelled(plan, "Excluded", join(excluded, "; "), 4, {});
  add_labelled(plan, "Host", std::format("a driver for CUDA {} or later", targets::min_cuda_of(target)), 1, {});
  if (is_kept) return "";
  const std::string unfetched =
      std::format("results that are not fetched within {} of the job's end", format_seconds(grace_s));
  if (!target.network_volume.empty()) {
    add_labelled(plan, "Grace", std::format("{} stay on network volume {}", unfetched, target.network_volume), 3, {});
    return "";
  }
  if (target.volume_gb == 0) return std::format("warning: {} are lost, since volume_gb is 0", unfetched);
  add_labelled(plan, "Grace",
               std::format("{} stay on the stopped pod's volume, at {} a month", unfetched,
                           format_dollars(static_cast<double>(target.volume_gb) * targets::kStoppedUsdPerGbMonth)),
               3, {});
  return "";
}

std::string describe_results(const Target& target) {
  const std::string named = join(target.results, ", ");
  if (target.kind != "runpod") return named.empty() ? "everything the job writes in its folder" : "only " + named;
  return named.empty() ? "everything the job writes" : named + ", then everything else the job wrote once it ends";
}

std::string describe_guard(const Launch& job) {
  std::vector<std::string> limits;
  if (job.max_cost) limits.push_back("--max-cost " + format_dollars(*job.max_cost));
  if (job.max_time) limits.push_back("--max-time " + format_seconds(*job.max_time / kSecond));
  for (const Rule& rule : job.guard.rules) limits.push_back(rule.words);
  return limits.empty() ? "no limits or rules" : join(limits, ", ");
}

Lines describe_submission(const Submission& submission, const Launch& job,
                          const std::vector<std::string>& credentials) {
  const Target& target = submission.target;
  std::uintmax_t bytes = 0;
  for (const std::string& file : submission.files)
    bytes += fs::is_regular_file(fs::symlink_status(target.project / file)) ? fs::file_size(target.project / file) : 0;
  Secrets secrets = job.secrets;
  Lines plan;
  add_labelled(plan, "Job", quote_for_shell(secrets.mask_command(submission.command)), 3, {});
  add_labelled(
      plan, "Sends",
      std::format("{}, {}, from {}", format_count(std::ssize(submission.files), "file"),
                  format_mebibytes(static_cast<double>(bytes) / (1 << 20)), printable(target.project.string())),
      3, {});
  if (!credentials.empty())
    add_labelled(plan, "Excluded",
                 printable(join(credentials, ", ")) + " (credentials are sent only if `send` names them)", INT_MAX, {});
  add_labelled(plan, "Setup", secrets.mask_message(join(target.setup, "; ")), 3, {});
  add_labelled(plan, "Fetches", std::format("{}, into {}", describe_results(target), target.results_folder), 3, {});
  add_labelled(plan, "Guard", describe_guard(job), 3, {});
  if (target.kind == "runpod") return plan;
  const auto price =
      std::ranges::find_if(submission.options, [](const std::string& word) { return word.starts_with("--price="); });
  add_labelled(plan, "Machine",
               std::format("{}{}, {}", target.kind == "slurm" ? "Slurm on " : "",
                           target.host.empty() ? "this machine" : target.host,
                           price == submission.options.end()
                               ? "price unknown"
                               : format_dollars(parse_price(price->substr(8))) + " an hour for each host"),
               2, {});
  return plan;
}

// Summarizes the plan in one line, with its highest possible cost.
std::string summarize_plan(const Submission& submission, bool is_kept) {
  if (submission.offers.empty()) return std::format("On {}.", submission.target.name);
  const targets::Offer most_expensive = std::ranges::max(submission.offers, {}, &targets::Offer::usd_per_hour);
  const targets::PodBudget budget = budget_of(submission, most_expensive.usd_per_hour);
  return std::format("On {}: {} × {} at {} an hour, {}.", submission.target.name, submission.gpus.value_or(1),
                     most_expensive.gpu, format_dollars(budget.usd_per_hour),
                     is_kept ? "with no limit" : format_dollars(budget.most_usd()) + " at most");
}

// Streams the job's output and each change in its machine's state. Returns the job's exit status.
int follow_remote_run(const fs::path& folder, const Launch& job, bool is_quiet) {
  const std::string name = folder.filename();
  const Interruptions interruptions;
  std::signal(SIGPIPE, SIG_IGN);
  OutputReader output(folder / kRemoteOutput);
  std::string told;
  DiskCheck check_disk(folder);
  while (true) {
    const Machine machine = read_machine(folder).value();
    for (std::string bytes; !(bytes = output.next()).empty();) {
      std::fwrite(bytes.data(), 1, bytes.size(), stdout);
      std::fflush(stdout);
    }
    if (machine.is_settled || machine.waits_for_user()) {
      if (machine.has_job_started) job.conclude(folder);
      if (!is_quiet || !machine.has_job_started || machine.is_billing() || lacks_results(machine))
        print_machine_status(name, machine);
      return machine.job_status == 0 && lacks_results(machine) ? 1 : static_cast<int>(machine.job_status.value_or(1));
    }
    // It is normal for a pod to refuse ssh while it boots, so that is not reported.
    const std::string news = machine.state + machine.fetch_error +
                             (machine.has_job_started || machine.state != "created" ? machine.trouble : "");
    if (std::exchange(told, news) != news) job.warn(describe_machine(machine));
    check_disk();
    if (!machine.is_followed) targets::restart_supervisor(folder);
    if (!interruptions.wait_for(100 * kMillisecond)) continue;
    if (read_machine(folder).value().has_job_started || machine.state == "pending" || machine.state == "held") {
      tell(std::format("{0} is still running. Watch it with `stallwatch top`, or end it with `stallwatch stop {0}`",
                       quote_for_shell({name})));
    } else {
      tell("cancelling the run");
      open_to_append(folder / kStopFile);
      print_machine_status(name, await_machine(*run_in(folder), &Machine::is_settled));
    }
    return 128 + SIGINT;
  }
}

}  // namespace

RunOptions with_defaults_of_target(RunOptions options) {
  auto defaults = find_target(fs::current_path(), *options.on).defaults;
  if (options.keep) std::erase_if(defaults, [](const auto& entry) { return entry.first.starts_with("max_"); });
  for (const auto& [name, value] : {std::pair{"max_cost", &options.max_cost},
                                    {"max_time", &options.max_time},
                                    {"checkpoint_signal", &options.checkpoint_signal},
                                    {"gpus", &options.gpus}}) {
    if (!*value && defaults.contains(name)) *value = defaults[name].back();
  }
  for (const auto& [name, list] : {std::pair{"stop_if", &options.stop_if},
                                   {"alert_if", &options.alert_if},
                                   {"env", &options.env},
                                   {"secret", &options.secrets}}) {
    std::erase_if(defaults[name], [&](const std::string& word) { return std::ranges::contains(*list, word); });
    list->insert(list->begin(), defaults[name].begin(), defaults[name].end());
  }
  return options;
}

int run_remote(const RunOptions& options, const Launch& job, std::vector<std::string> words) {
  if (options.join) throw bad_input("--join is for hosts that share a runs folder, so it cannot be combined with --on");
  if (options.keep && (job.max_cost || job.max_time))
    throw bad_input("--keep removes the limits, so it cannot be combined with --max-cost or --max-time");
  Submission submission = make_submission(options, job, std::move(words));
  targets::Selection selection = targets::select_files(submission.target);
  submission.files = std::move(selection.files);
  Lines plan = describe_submission(submission, job, selection.credentials);
  const std::string warning = submission.target.kind == "runpod" ? plan_pod(submission, options.keep, plan) : "";
  if (options.dry_run) {
    print_data(options.quiet
                   ? summarize_plan(submission, options.keep) + (warning.empty() ? "" : ' ' + warning + '.') + '\n'
                   : join_lines(plan) + warning + (warning.empty() ? "" : "\n"));
    return 0;
  }
  if (!options.quiet) std::fputs(join_lines(plan).c_str(), stderr);
  if (!warning.empty()) tell(warning);
  restart_supervisors();
  RunStart start = describe_start(job.name, job.command, job.secrets, monotonic_now());
  start.host.clear();
  start.folder = fs::current_path();
  start.options = job.options;
  submission.is_kept = options.keep;
  const fs::path folder = targets::submit(start, submission);
  if (!options.detach) {
    const int status = follow_remote_run(folder, job, options.quiet);
    if (options.when_fetched)
      options.when_fetched(fs::path(read_machine(folder).value().results_folder) / submission.start_in);
    return status;
  }
  print_data(folder.filename().string() + '\n');
  job.warn("submitted; see `stallwatch top`, `stallwatch logs -f` and `stallwatch stop " +
           quote_for_shell({folder.filename()}) + '`');
  return 0;
}

}  // namespace stallwatch::cli
