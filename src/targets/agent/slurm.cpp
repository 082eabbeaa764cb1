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

struct SlurmStatus {
  std::string state;  // This is empty if Slurm has forgotten the job.
  std::string reason;
  std::string nodes;
  std::int64_t restarts = 0;
  std::optional<std::int64_t> status;
};

struct SlurmState {
  enum class Kind : std::uint8_t { pending, held, suspended, running, ended, stopped };

  std::string_view state;
  Kind kind;
  std::string_view detail;
};

// Covers every state that Slurm's job_state_string returns.
SlurmState classify_state(std::string_view state) {
  using enum SlurmState::Kind;
  static constexpr auto kStates = std::to_array<SlurmState>({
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
  const auto* state_info = std::ranges::find(kStates, state, &SlurmState::state);
  return state_info != kStates.end() ? *state_info : SlurmState{.state = state, .kind = running, .detail = state};
}

bool is_over(const SlurmState& state_info) { return state_info.kind >= SlurmState::Kind::ended; }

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

SlurmStatus ask_slurm(const SlurmJob& job) {
  const Outcome queue = run_slurm_command(job, {"squeue", "--noheader", "--states=all", "--jobs", job.id, "--Format",
                                                "State:|,Reason:|,NodeList:|,RestartCnt:|,exit_code:|"});
  if (const auto fields = fields_of(queue.output); queue.status == 0 && !fields[0].empty()) {
    return {.state = fields[0],
            .reason = fields[1] == "None" ? "" : fields[1],
            .nodes = fields[2],
            .restarts = parse_integer(fields[3]).value_or(0),
            .status = parse_exit_code(fields[4])};
  }
  if (queue.status != 0 && !queue.error_output.contains("Invalid job id")) throw Error(queue.error_output);
  // The queue forgets a job minutes after it ends. Accounting may be disabled, or may lag behind.
  const auto fields =
      fields_of(run_slurm_command(job, {"sacct", "-nXP", "-j", job.id, "-o", "State,ExitCode,NodeList"}).output);
  const std::string state = fields[0].substr(0, fields[0].find(' '));
  if (!is_over(classify_state(state))) return {};
  return {.state = state, .nodes = fields[2], .status = parse_exit_code(fields[1])};
}

// Every query loads the cluster's shared controller, so polling backs off while the job's state does not change.
const SlurmStatus& cached_status(const SlurmJob& job, bool is_urgent) {
  static SlurmStatus last;
  static Nanos changed_at = 0;
  static Nanos due = 0;
  if (monotonic_now() < due && !is_urgent) return last;
  if (SlurmStatus now = ask_slurm(job); std::exchange(last, now).state != now.state) changed_at = monotonic_now();
  due = monotonic_now() + std::min((monotonic_now() - changed_at) / 10, 30 * kSecond);
  return last;
}

void stop(const RemoteLayout& layout, const SlurmJob& job, const SlurmStatus& current) {
  constexpr auto kRecorderGrace = std::chrono::seconds(20);
  const auto since =
      std::filesystem::file_time_type::clock::now() - std::filesystem::last_write_time(layout.folder / "stop");
  if (current.state != "RUNNING" || !ask_recorders_to_stop(layout) || since > kRecorderGrace)
    run_slurm_command(job, {"scancel", job.id});
}

// The status is 0 only if something says that the job succeeded, and nothing says otherwise.
Json describe_end(const RemoteLayout& layout, const SlurmStatus& current, SlurmState state_info) {
  constexpr int kStopped = 124;
  const bool is_forgotten = current.state.empty();
  const auto saved = parse_integer(layout.read("ended"));
  if (is_forgotten && layout.has("terminated"))
    state_info = {.kind = SlurmState::Kind::stopped, .detail = "Slurm ended it"};
  Json job{{"state", "ended"}, {"detail", state_info.detail}};
  if (state_info.kind == SlurmState::Kind::stopped) {
    job.update({{"stop_reason", layout.has("stop") ? "on request" : state_info.detail}, {"status", kStopped}});
  } else if (is_forgotten) {
    if (saved) job.update({{"status", *saved}, {"detail", ""}});
  } else if (current.status.value_or(0) != 0) {
    job["status"] = *current.status;
  } else {
    job["status"] = std::max<std::int64_t>(saved.value_or(0), current.state == "COMPLETED" ? 0 : 1);
  }
  return job;
}

Json describe_progress(const SlurmJob& job, const SlurmStatus& current, const SlurmState& state_info) {
  switch (state_info.kind) {
    case SlurmState::Kind::pending:
      return {{"state", current.restarts > 0 ? "requeued" : "pending"},
              {"detail", state_info.detail.empty() ? std::string_view(current.reason) : state_info.detail}};
    case SlurmState::Kind::held:
      return {{"state", "held"},
              {"detail", std::format("{}; `scontrol {}release {}` starts it", state_info.detail,
                                     job.cluster.empty() ? "" : "-M " + job.cluster + ' ', job.id)}};
    case SlurmState::Kind::suspended: return {{"state", "suspended"}, {"detail", state_info.detail}};
    default: return {{"state", "running"}, {"detail", state_info.detail}};
  }
}

}  // namespace

Json poll_slurm_job(const RemoteLayout& layout) {
  const SlurmJob job(layout.read("slurm-job"));
  const SlurmStatus& current = cached_status(job, layout.has("stop"));
  const SlurmState state_info = classify_state(current.state);
  if (is_over(state_info)) remove_pad(layout);
  if (!is_over(state_info) && layout.has("stop")) stop(layout, job, current);
  Json answer =
      is_over(state_info) ? describe_end(layout, current, state_info) : describe_progress(job, current, state_info);
  answer.update({{"id", job.id}, {"nodes", current.nodes}});
  return answer;
}

}  // namespace stallwatch::targets
