#include "cli/remote.hpp"

#include <format>
#include <thread>

#include "cli/output.hpp"
#include "events/clock.hpp"
#include "runs/remote.hpp"
#include "targets/steward.hpp"
#include "view/machine.hpp"

namespace stallwatch::cli {

void revive_stewards() {
  std::error_code has_no_runs;
  for (const auto& entry : std::filesystem::directory_iterator(runs_home(), has_no_runs)) {
    try {
      targets::revive_steward(entry);
    } catch (const std::exception& error) {
      tell(error.what());
    }
  }
}

Machine await_machine(const RunLocation& run, const std::function<bool(const Machine&)>& is_done) {
  constexpr Nanos kLongestTrouble = 90 * kSecond;
  Progress line;
  for (Nanos well_at = monotonic_now();; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    Machine machine = read_machine(run.folder()).value();
    if (!machine.is_followed && (!machine.is_settled || !is_done(machine))) targets::revive_steward(run.folder());
    if (is_done(machine) || !machine.is_billing()) return machine;
    line.show(describe_machine(machine));
    if (machine.trouble.empty()) well_at = monotonic_now();
    if (monotonic_now() - well_at > kLongestTrouble) {
      throw Error(
          std::format("{}; this is still being tried, and `stallwatch stop --discard {}` gives up on the results",
                      machine.trouble, quote_for_shell({run.name})));
    }
  }
}

void tell_standing(const std::string& run, const Machine& machine) {
  tell(describe_machine(machine));
  if (std::error_code unreadable; std::filesystem::exists(machine.results_folder, unreadable))
    tell(std::format("{} are in {}", machine.has_results ? "the results" : "the results so far",
                     machine.results_folder));
  if (const std::string advice = advise_on_machine(run, machine); !advice.empty()) tell(advice);
}

}  // namespace stallwatch::cli
