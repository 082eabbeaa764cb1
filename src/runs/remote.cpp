#include "runs/remote.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "events/clock.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"

namespace stallwatch {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Machine, target, kind, state, id, description, detail, trouble,
                                                results_folder, earlier_uptime_s, is_end_known, has_job_started,
                                                is_job_over, has_results, is_settled, stop_reason, fetch_error,
                                                has_lost_files)

namespace {

using nlohmann::json;

void for_each_optional(auto& machine, const auto& use) {
  use("usd_per_hour", machine.usd_per_hour);
  use("stopped_usd_per_month", machine.stopped_usd_per_month);
  use("began_at", machine.began_at);
  use("ended_at", machine.ended_at);
  use("deadline", machine.deadline);
  use("job_status", machine.job_status);
}

json read_document(const std::filesystem::path& folder) {
  return json::parse(std::ifstream(folder / kMachineFile), nullptr, false);
}

}  // namespace

std::int64_t unix_now() { return read_clock(CLOCK_REALTIME) / kSecond; }

std::optional<Machine> read_machine(const std::filesystem::path& folder) {
  if (access((folder / kMachineFile).c_str(), F_OK) != 0) return std::nullopt;
  // Check the lock before reading: if the supervisor was already gone, the state read next is its last.
  const bool is_followed = is_live(open_to_read(folder / kSupervisorLock));
  Machine machine;
  try {
    const json stored = read_document(folder).at("machine");
    machine = stored;
    for_each_optional(machine, [&]<class T>(const char* name, std::optional<T>& value) {
      if (stored.contains(name)) value = stored[name].get<T>();
    });
  } catch (const json::exception&) {
    return Machine{.state = "unknown",
                   .detail = std::string(kMachineFile) + " is damaged",
                   .is_job_over = true,
                   .is_settled = true};
  }
  machine.is_followed = is_followed;
  if (machine.began_at && machine.is_end_known)
    machine.uptime_s = machine.earlier_uptime_s + machine.ended_at.value_or(unix_now()) - *machine.began_at;
  return machine;
}

json read_remote_spec(const std::filesystem::path& folder) { return read_document(folder).at("intent"); }

void write_machine(const std::filesystem::path& folder, const Machine& machine, const json& spec) {
  json stored = machine;
  for_each_optional(machine, [&](const char* name, const auto& value) {
    if (value) stored[name] = *value;
  });
  const json document{{"machine", stored}, {"intent", spec}};
  replace_file(folder / kMachineFile, document.dump(1, ' ', false, json::error_handler_t::replace));
}

void attach_machine(Run& run, std::optional<Machine> machine) {
  if (!machine) return;
  const bool was_never_recorded = run.intervals.empty() && !run.ending;
  if (!machine->is_job_over || was_never_recorded) {
    run.missing.clear();
    run.damaged_blocks = 0;
  }
  run.live = !machine->is_job_over;
  if (run.live) {
    run.ending.reset();  // That ending belongs to an attempt that will be followed by another.
  } else if (was_never_recorded || !machine->stop_reason.empty()) {
    if (!run.ending) run.ending = {.wall_ns = run.recorded_ns, .exit_code = machine->job_status};
    if (run.ending->stop_reason.empty()) run.ending->stop_reason = machine->stop_reason;
  }
  if (!run.live && !run.ending && machine->state == "stopped")
    run.ending = {.wall_ns = run.recorded_ns,
                  .stop_reason = "its pod was stopped; the rest of the recording is still on the pod"};
  run.machine = std::move(machine);
}

}  // namespace stallwatch
