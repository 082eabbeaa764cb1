#include "view/machine.hpp"

#include <format>

#include "base/text.hpp"

namespace stallwatch {
namespace {

std::string describe_state(const Machine& machine) {
  std::string text = machine.state == "kept" ? "kept (no time limit)" : machine.state;
  if (machine.ended_at && machine.is_settled)
    text += std::format(" {} {} UTC", machine.is_end_known ? "at" : "before", format_utc(*machine.ended_at));
  return machine.detail.empty() ? text : std::format("{} ({})", text, machine.detail);
}

}  // namespace

std::string describe_machine(const Machine& machine, Figure projected_usd) {
  std::vector<std::string> parts{describe_state(machine)};
  if (!machine.is_settled && !machine.is_followed) parts.front() += " when last seen";
  if (!machine.description.empty()) parts.push_back(machine.description);
  if (!machine.id.empty()) parts.push_back((machine.is_rented() ? "pod " : "job ") + machine.id);
  if (machine.usd_per_hour) parts.push_back(format_dollars(*machine.usd_per_hour) + " an hour");
  if (machine.began_at) {
    parts.push_back(machine.uptime_s ? "up " + format_duration(*machine.uptime_s) : "uptime unknown");
    parts.push_back(machine.spent_usd() ? format_dollars(*machine.spent_usd()) + " spent" : "spend unknown");
  }
  if (projected_usd && !machine.is_settled) parts.push_back(format_dollars(*projected_usd) + " projected");
  if (machine.deadline) parts.push_back(std::format("deadline {} UTC", format_utc(*machine.deadline)));
  if (machine.stopped_usd_per_month)
    parts.push_back(std::format("still {} a month", format_dollars(*machine.stopped_usd_per_month)));
  std::string text = std::format("{}: {}", machine.target, join(parts, ", "));
  for (const std::string& problem : {machine.trouble, machine.fetch_error})
    text += problem.empty() ? "" : "; " + problem;
  return text;
}

std::string describe_machine(const Report& report) {
  return report.run.machine
             ? describe_machine(*report.run.machine, report.cost ? report.cost->projected_usd : std::nullopt)
             : "";
}

std::string advise_on_machine(const std::string& run, const Machine& machine) {
  const std::string name = quote_for_shell({run});
  if (machine.state == "stopped")
    return std::format(
        "the stopped pod holds results: `stallwatch fetch {0}` brings them, `stallwatch stop --discard {0}` deletes "
        "them",
        name);
  if (!machine.fetch_error.empty() && machine.state != "deleted") {
    const bool is_ending = machine.is_rented() && machine.is_job_over && machine.state != "kept";
    return std::format("the results are still there{}: fix the cause, then run `stallwatch fetch {}`",
                       is_ending ? ", until the pod's grace or deadline passes" : "", name);
  }
  return machine.state == "kept" && machine.is_rented() ? std::format("the pod costs until `stallwatch stop {}`", name)
                                                        : "";
}

}  // namespace stallwatch
