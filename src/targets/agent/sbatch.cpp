#include "targets/agent/sbatch.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <ranges>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "targets/agent/batch.hpp"
#include "targets/protocol.hpp"

namespace stallwatch::targets {
namespace {

struct RefusedOption {
  std::string_view name;
  std::string_view shortest;  // sbatch accepts any unambiguous prefix of an option.
  char letter;
  std::string_view why;
};

constexpr std::array kRefusedOptions{
    RefusedOption{"--array", "--ar", 'a',
                  "a run is one job. Start one run per index, or put `stallwatch run` in your own batch script"},
    RefusedOption{"--wait", "--wait", 'W', "`stallwatch run` already waits for the job"},
    RefusedOption{"--quiet", "--qu", 'Q', "it hides the job's id"},
    RefusedOption{"--test-only", "--te", 0, "it submits no job; `run --dry-run` shows the plan"},
    RefusedOption{"--wrap", "--wr", 0, "give the command after `run --` instead"},
    RefusedOption{":", ":", 0, "heterogeneous jobs are not supported"}};

bool is_spelling_of(const RefusedOption& option, std::string_view word) {
  if (word.size() < 2 || word[0] != '-' || word[1] == '-') {
    const std::string_view name = word.substr(0, word.find('='));
    return name.starts_with(option.shortest) && option.name.starts_with(name);
  }
  // Flags that take no value may come first, as in -Ha1-4.
  const std::size_t at = word.find_first_not_of("HOsv", 1);
  return at != std::string_view::npos && word[at] == option.letter;
}

// A site's wrapper around sbatch may print lines of its own.
std::string_view find_job_id(std::string_view output) {
  const auto lines = split(output, "\n");
  for (const std::string_view line : lines | std::views::reverse) {
    if (parse_integer(trim(line.substr(0, line.find(';'))))) return trim(line);
  }
  return "";
}

}  // namespace

void check_sbatch_options(const std::vector<std::string>& options) {
  for (const std::string& word : options) {
    for (const RefusedOption& option : kRefusedOptions) {
      if (is_spelling_of(option, word))
        throw bad_input(std::format("sbatch in stallwatch.toml must not include '{}': {}", option.name, option.why));
    }
  }
}

void submit_to_slurm(const RemoteLayout& layout, const Json& request) {
  std::vector<std::string> command{"env", "-u", "SBATCH_ARRAY_INX", "-u", "SBATCH_WAIT"};
  for (const auto& [name, value] : request.at("environment").items()) {
    if (name.starts_with("SBATCH_")) setenv(name.c_str(), value.get<std::string>().c_str(), 1);
    // Unset the job's other variables, because sbatch may have inherited them and Slurm would store them.
    if (!name.starts_with("SBATCH_") && !name.starts_with("SLURM_") && name != "PATH" && name != "LD_LIBRARY_PATH")
      command.insert(command.end(), {"-u", name});
  }
  command.emplace_back("sbatch");
  for (const std::string option : request.at("sbatch")) command.push_back(option);
  command.insert(command.end(), {"--parsable", "--open-mode=append", "--chdir", layout.folder, "--output=output"});
  std::ranges::move(prepare_batch(layout, request), std::back_inserter(command));
  const Outcome outcome = run_program(command);
  if (const std::string_view id = find_job_id(outcome.output); outcome.status == 0 && !id.empty()) {
    replace_file(layout.folder / "slurm-job", id);
    return;
  }
  remove_pad(layout);
  replace_file(layout.folder / "output", outcome.error_output + '\n');
  replace_file(layout.folder / "ended", std::to_string(std::max(outcome.status, 1)));
}

}  // namespace stallwatch::targets
