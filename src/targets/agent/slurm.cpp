#include "targets/agent/slurm.hpp"

#include <algorithm>
#include <chrono>
#include <ranges>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "targets/agent/job.hpp"

namespace stallwatch::targets {
namespace {

struct Standing {
  std::string state;  // empty if Slurm has forgotten the job
  std::string reason;
  std::string nodes;
  std::int64_t restarts = 0;
  std::optional<std::int64_t> status;
};

std::vector<std::string> fields_of(const std::string& output) {
  std::vector<std::string> fields;
  for (const auto field : std::views::split(output.substr(0, output.find('\n')), '|'))
    fields.emplace_back(trim(std::string_view(field)));
  fields.resize(5);
  return fields;
}

std::int64_t status_of(std::int64_t code, std::int64_t signal) { return signal != 0 ? 128 + signal : code; }

Standing ask_slurm(const std::string& id) {
  const Outcome queue = run_program({"squeue", "--noheader", "--states=all", "--jobs", id, "--Format",
                                     "State:|,Reason:|,NodeList:|,RestartCnt:|,exit_code:|"});
  if (const auto fields = fields_of(queue.output); queue.status == 0 && !fields[0].empty()) {
    const std::int64_t wait_status = parse_integer(fields[4]).value_or(0);
    return {.state = fields[0],
            .reason = fields[1],
            .nodes = fields[2],
            .restarts = parse_integer(fields[3]).value_or(0),
            .status = status_of((wait_status >> 8) & 0xff, wait_status & 0x7f)};
  }
  if (queue.status != 0 && !queue.complaint.contains("Invalid job id")) throw Error(queue.complaint);
  // The queue forgets a job minutes after its end, and not every cluster keeps accounts.
  const auto fields =
      fields_of(run_program({"sh", "-c", R"(sacct -nXP -j "$0" -o State,ExitCode,NodeList)", id}).output);
  Standing standing{.state = fields[0].substr(0, fields[0].find(' ')), .nodes = fields[2]};
  if (const auto parts = split(fields[1], ":"); parts.size() == 2)
    standing.status = status_of(parse_integer(parts[0]).value_or(0), parse_integer(parts[1]).value_or(0));
  return standing;
}

// Each question loads a controller that everyone shares, so a job that has not changed for long is asked about seldom.
const Standing& standing_of(const std::string& id, bool is_urgent) {
  static Standing last;
  static Nanos changed_at = 0;
  static Nanos due = 0;
  if (monotonic_now() < due && !is_urgent) return last;
  if (Standing now = ask_slurm(id); std::exchange(last, now).state != now.state) changed_at = monotonic_now();
  due = monotonic_now() + std::min((monotonic_now() - changed_at) / 10, 30 * kSecond);
  return last;
}

void stop(const Site& site, const std::string& id, const Standing& standing) {
  constexpr auto kRecordersTurn = std::chrono::seconds(20);
  const auto since =
      std::filesystem::file_time_type::clock::now() - std::filesystem::last_write_time(site.folder / "stop");
  if (standing.state != "RUNNING" || !ask_recorders_to_stop(site) || since > kRecordersTurn)
    run_program({"scancel", id});
}

}  // namespace

void submit_to_slurm(const Site& site, const std::vector<std::string>& options,
                     const std::vector<std::string>& script) {
  std::vector<std::string> command{"sh", "-c", R"(exec sbatch "$@")", "sh"};
  command.insert(command.end(), options.begin(), options.end());
  command.insert(command.end(), {"--parsable", "--open-mode=append", "--chdir", site.folder, "--output=output"});
  command.insert(command.end(), script.begin(), script.end());
  const Outcome outcome = run_program(command);
  const auto lines = split(outcome.output, "\n");
  if (outcome.status == 0 && !lines.empty()) {
    replace_file(site.folder / "slurm-job", lines.back().substr(0, lines.back().find(';')));
    return;
  }
  replace_file(site.folder / "output", outcome.complaint + '\n');
  replace_file(site.folder / "ended", std::to_string(std::max(outcome.status, 1)));
}

Json look_at_slurm_job(const Site& site) {
  static const std::map<std::string, std::string> kEndings{{"", "Slurm no longer knows the job"},
                                                           {"COMPLETED", ""},
                                                           {"FAILED", ""},
                                                           {"OUT_OF_MEMORY", "Slurm found it out of memory"},
                                                           {"NODE_FAIL", "a node failed"},
                                                           {"BOOT_FAIL", "a node did not boot"},
                                                           {"TIMEOUT", "it reached Slurm's time limit"},
                                                           {"DEADLINE", "it reached Slurm's deadline"},
                                                           {"PREEMPTED", "Slurm preempted it"},
                                                           {"CANCELLED", "it was cancelled in Slurm"}};
  const std::string id = site.read("slurm-job");
  const Standing& standing = standing_of(id, site.has("stop"));
  Json job{{"state", "running"}, {"id", id}, {"nodes", standing.nodes}};
  if (const auto ending = kEndings.find(standing.state); ending != kEndings.end()) {
    job.update({{"state", "ended"}, {"detail", ending->second}});
    if (standing.status) job["status"] = *standing.status;
    if (std::ranges::contains(split("TIMEOUT DEADLINE PREEMPTED CANCELLED", " "), standing.state))
      job.update({{"stop_reason", site.has("stop") ? "on request" : ending->second}, {"status", 124}});
    return job;
  }
  if (site.has("stop")) stop(site, id, standing);
  if (standing.state == "PENDING" || standing.state.starts_with("REQUEUE"))
    job.update({{"state", standing.restarts > 0 ? "requeued" : "pending"},
                {"detail", standing.reason == "None" ? "" : standing.reason}});
  return job;
}

}  // namespace stallwatch::targets
