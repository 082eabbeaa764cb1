#include <format>
#include <thread>

#include "analysis/analyze.hpp"
#include "analysis/facts/quality.hpp"
#include "base/descriptor.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/open.hpp"
#include "runs/output_file.hpp"
#include "runs/remote.hpp"
#include "runs/stop_request.hpp"
#include "store/layout.hpp"

namespace stallwatch::cli {
namespace {

// Prints the messages after the first `done`, and returns the new count.
std::size_t print_messages(const RunLocation& location, std::size_t done) {
  for (const auto messages = collect_messages(open_run(location)); done < messages.size(); ++done)
    print_data(
        std::format("{:.1f} s {}: {}\n", messages[done].time_s, messages[done].level, printable(messages[done].text)));
  return done;
}

}  // namespace

int logs(const std::string& wanted, bool follows) {
  const RunLocation location = find_run(runs_home(), wanted);
  std::vector<OutputReader> outputs;
  const auto follow = [&](const std::filesystem::path& file) {
    if (open_to_read(file)) outputs.emplace_back(file);
  };
  for (const auto& summary : location.summaries) follow(output_path(summary));
  follow(location.folder() / kRemoteOutput);
  if (outputs.empty()) tell(location.name + " was not run with --detach, so only its warnings and errors were stored");
  std::size_t messages = 0;
  for (bool goes_on = true; goes_on;) {
    const auto machine = read_machine(location.folder());
    goes_on = follows && (machine ? !machine->is_job_over : is_live(location));
    if (follows && !goes_on) wait_for_output(location);
    for (OutputReader& output : outputs) {
      for (std::string bytes; !(bytes = output.next()).empty();) print_data(bytes);
    }
    if (outputs.empty()) messages = print_messages(location, messages);
    if (goes_on) std::this_thread::sleep_for(std::chrono::milliseconds(outputs.empty() ? 1000 : 200));
  }
  return 0;
}

}  // namespace stallwatch::cli
