#include "targets/agent/slurm.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <format>
#include <ranges>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "targets/agent/batch.hpp"
#include "targets/agent/job.hpp"

namespace stallwatch::targets {
namespace {

struct SlurmJob {
  explicit SlurmJob(const std::string& answer)
      : id(answer.substr(0, answer.find(';'))), cluster(answer.substr(std::min(id.size() + 1, answer.size()))) {}

  std::string id;
  std::string cluster;  // This is empty for the local cluster.
};

struct Standing {
  std::string state;  // This is empty if Slurm has forgotten the job.
  std::string reason;
  std::string nodes;
  std::int64_t restarts = 0;
  std::optional<std::int64_t> status;
};

struct Meaning {
  enum class Kind : std::uint8_t { pending, held, suspended, running, ended, stopped };

  std::string_view state;
  Kind kind;
  std::string_view detail;
};

// Covers every state that Slurm's job_state_string returns.
Meaning meaning_of(std::string_view state) {
  using enum Meaning::Kind;
  static constexpr auto kMeanings = std::to_array<Meaning>({
      {"PENDING", pending, ""},
      {"REQUEUED", pending, ""},
      {"REQUEUE_FED", pending, ""},
      {"EXPEDITING", pending, ""},
      {"CONFIGURING", pending, "its nodes are being prepared"},
      {"REVOKED", pending, "another cluster has taken it"},
      {"REQUEUE_HOLD", held, "it was requeued"},
      {"SPECIAL_EXIT", held, "it ended with a status for which Slurm requeues it"},
      {"RESV_DEL_HOLD", held, "its reservation was deleted"},
      {"SUSPENDED", suspended, "by Slurm"},
      {"STOPPED", suspended, "by SIGSTOP"},
      {"RUNNING", running, ""},
      {"RESIZING", running, ""},
      {"SIGNALING", running, ""},
      {"COMPLETING", running, ""},
      {"STAGE_OUT", running, "its files are being staged out"},
      {"COMPLETED", ended, ""},
      {"FAILED", ended, ""},
      {"OUT_OF_MEMORY", ended, "Slurm reports that it ran out of memory"},
      {"NODE_FAIL", ended, "a node failed"},
      {"BOOT_FAIL", ended, "a node did not boot"},
      {"", ended, "Slurm no longer knows the job"},
      {"TIMEOUT", stopped, "it reached Slurm's time limit"},
      {"DEADLINE", stopped, "it reached Slurm's deadline"},
      {"PREEMPTED", stopped, "Slurm preempted it"},
      {"CANCELLED", stopped, "it was cancelled in Slurm"},
  });
  const auto* meaning = std::ranges::find(kMeanings, state, &Meaning::state);
  return meaning != kMeanings.end() ? *meaning : Meaning{.state = state, .kind = running, .detail = state};
}

bool is_over(const Meaning& meaning) { return meaning.kind >= Meaning::Kind::ended; }

// Clears the user's defaults for these commands, which could hide the job or make scancel skip it.
Outcome run_slurm_command(const SlurmJob& job, const std::vector<std::string>& words) {
  std::vector<std::string> command{"env", "-u", "SLURM_CLUSTERS"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("SQUEUE_") || variable.starts_with("SACCT_") || variable.starts_with("SCANCEL_"))
      command.insert(command.end(), {"-u", std::string(variable.substr(0, variable.find('=')))});
  }
  // In a federation a sibling cluster may run the job.
  if (job.cluster.empty()) command.insert(command.end(), {"SQUEUE_FEDERATION=1", "SACCT_FEDERATION=1"});
  command.push_back(words.front());
  if (!job.cluster.empty()) command.push_back("--clusters=" + job.cluster);
  command.insert(command.end(), words.begin() + 1, words.end());
  return run_program(command);
}

// Returns the fields of the first row, skipping the revoked copy that a federation keeps of a job that runs elsewhere.
std::vector<std::string> fields_of(const std::string& output) {
  std::vector<std::string> fields;
  for (const std::string_view line : split(output, "\n")) {
    if (!line.contains('|') || (!fields.empty() && fields.front() != "REVOKED")) continue;
    fields.clear();
    for (const auto field : std::views::split(line, '|')) fields.emplace_back(trim(std::string_view(field)));
  }
  fields.resize(5);
  return fields;
}

// Parses "CODE:SIGNAL", or the raw wait status that squeue printed before Slurm 23.02.
std::optional<std::int64_t> parse_exit_code(std::string_view text) {
  constexpr std::int64_t kOutOfMemory = 125;  // This is Slurm's out-of-memory code, truncated to a signal's seven bits.
  const std::size_t colon = text.find(':');
  const auto first = parse_integer(text.substr(0, colon));
  const bool is_pair = colon != std::string_view::npos;
  const auto signal =
      is_pair ? parse_integer(text.substr(colon + 1)) : first.transform([](auto all) { return all & 0x7f; });
  if (!first || !signal || *first < 0 || *first > 0xffff) return std::nullopt;
  if (*signal != 0) return 128 + (*signal == kOutOfMemory ? SIGKILL : *signal);
  return is_pair ? *first : *first >> 8;
}

Standing ask_slurm(const SlurmJob& job) {
  const Outcome queue = run_slurm_command(job, {"squeue", "--noheader", "--states=all", "--jobs", job.id, "--Format",
                                                "State:|,Reason:|,NodeList:|,RestartCnt:|,exit_code:|"});
  if (const auto fields = fields_of(queue.output); queue.status == 0 && !fields[0].empty()) {
    return {.state = fields[0],
            .reason = fields[1] == "None" ? "" : fields[1],
            .nodes = fields[2],
            .restarts = parse_integer(fields[3]).value_or(0),
            .status = parse_exit_code(fields[4])};
  }
  if (queue.status != 0 && !queue.complaint.contains("Invalid job id")) throw Error(queue.complaint);
  // The queue forgets a job minutes after it ends. Accounting may be disabled, or may lag behind.
  const auto fields =
      fields_of(run_slurm_command(job, {"sacct", "-nXP", "-j", job.id, "-o", "State,ExitCode,NodeList"}).output);
  const std::string state = fields[0].substr(0, fields[0].find(' '));
  if (!is_over(meaning_of(state))) return {};
  return {.state = state, .nodes = fields[2], .status = parse_exit_code(fields[1])};
}

// Every query loads the cluster's shared controller, so polling backs off while the job's state does not change.
const Standing& standing_of(const SlurmJob& job, bool is_urgent) {
  static Standing last;
  static Nanos changed_at = 0;
  static Nanos due = 0;
  if (monotonic_now() < due && !is_urgent) return last;
  if (Standing now = ask_slurm(job); std::exchange(last, now).state != now.state) changed_at = monotonic_now();
  due = monotonic_now() + std::min((monotonic_now() - changed_at) / 10, 30 * kSecond);
  return last;
}

void stop(const Site& site, const SlurmJob& job, const Standing& standing) {
  constexpr auto kRecordersTurn = std::chrono::seconds(20);
  const auto since =
      std::filesystem::file_time_type::clock::now() - std::filesystem::last_write_time(site.folder / "stop");
  if (standing.state != "RUNNING" || !ask_recorders_to_stop(site) || since > kRecordersTurn)
    run_slurm_command(job, {"scancel", job.id});
}

// The status is 0 only if something says that the job succeeded, and nothing says otherwise.
Json describe_end(const Site& site, const Standing& standing, Meaning meaning) {
  constexpr int kStopped = 124;
  const bool is_forgotten = standing.state.empty();
  const auto saved = parse_integer(site.read("ended"));
  if (is_forgotten && site.has("terminated")) meaning = {.kind = Meaning::Kind::stopped, .detail = "Slurm ended it"};
  Json job{{"state", "ended"}, {"detail", meaning.detail}};
  if (meaning.kind == Meaning::Kind::stopped) {
    job.update({{"stop_reason", site.has("stop") ? "on request" : meaning.detail}, {"status", kStopped}});
  } else if (is_forgotten) {
    if (saved) job.update({{"status", *saved}, {"detail", ""}});
  } else if (standing.status.value_or(0) != 0) {
    job["status"] = *standing.status;
  } else {
    job["status"] = std::max<std::int64_t>(saved.value_or(0), standing.state == "COMPLETED" ? 0 : 1);
  }
  return job;
}

Json describe_progress(const SlurmJob& job, const Standing& standing, const Meaning& meaning) {
  switch (meaning.kind) {
    case Meaning::Kind::pending:
      return {{"state", standing.restarts > 0 ? "requeued" : "pending"},
              {"detail", meaning.detail.empty() ? std::string_view(standing.reason) : meaning.detail}};
    case Meaning::Kind::held:
      return {{"state", "held"},
              {"detail", std::format("{}; `scontrol {}release {}` starts it", meaning.detail,
                                     job.cluster.empty() ? "" : "-M " + job.cluster + ' ', job.id)}};
    case Meaning::Kind::suspended: return {{"state", "suspended"}, {"detail", meaning.detail}};
    default: return {{"state", "running"}, {"detail", meaning.detail}};
  }
}

}  // namespace

Json look_at_slurm_job(const Site& site) {
  const SlurmJob job(site.read("slurm-job"));
  const Standing& standing = standing_of(job, site.has("stop"));
  const Meaning meaning = meaning_of(standing.state);
  if (is_over(meaning)) remove_pad(site);
  if (!is_over(meaning) && site.has("stop")) stop(site, job, standing);
  Json answer = is_over(meaning) ? describe_end(site, standing, meaning) : describe_progress(job, standing, meaning);
  answer.update({{"id", job.id}, {"nodes", standing.nodes}});
  return answer;
}

}  // namespace stallwatch::targets
