#include <format>
#include <thread>

#include "analysis/analyze.hpp"
#include "analysis/quality.hpp"
#include "base/descriptor.hpp"
#include "cli/output.hpp"
#include "cli/verbs.hpp"
#include "runs/open.hpp"
#include "runs/remote.hpp"
#include "runs/stopping.hpp"
#include "store/layout.hpp"

namespace stallwatch::cli {
namespace {

// Each prints what has come since `done`, and returns how far that is.
std::size_t print_output(const Descriptor& output, std::size_t done) {
  for (std::string bytes; !(bytes = output.read_at(done, 1 << 16)).empty(); done += bytes.size()) print_data(bytes);
  return done;
}

std::size_t print_messages(const RunLocation& location, std::size_t done) {
  for (const auto messages = collect_messages(open_run(location)); done < messages.size(); ++done)
    print_data(
        std::format("{:.1f} s {}: {}\n", messages[done].time_s, messages[done].level, printable(messages[done].text)));
  return done;
}

}  // namespace

int logs(const std::string& wanted, bool follows) {
  const RunLocation location = find_run(runs_home(), wanted);
  std::vector<std::pair<Descriptor, std::size_t>> outputs;
  for (const auto& summary : location.summaries) {
    if (Descriptor output = open_to_read(output_path(summary))) outputs.emplace_back(std::move(output), 0);
  }
  if (Descriptor output = open_to_read(location.folder() / kRemoteOutput)) outputs.emplace_back(std::move(output), 0);
  if (outputs.empty()) tell(location.name + " was not detached, so only its warnings and errors were kept");
  std::size_t messages = 0;
  for (bool goes_on = true; goes_on;) {
    const auto machine = read_machine(location.folder());
    goes_on = follows && (machine ? !machine->is_job_over : is_live(location));
    if (follows && !goes_on) wait_for_output(location);
    for (auto& [output, done] : outputs) done = print_output(output, done);
    if (outputs.empty()) messages = print_messages(location, messages);
    if (goes_on) std::this_thread::sleep_for(std::chrono::milliseconds(outputs.empty() ? 1000 : 200));
  }
  return 0;
}

}  // namespace stallwatch::cli
