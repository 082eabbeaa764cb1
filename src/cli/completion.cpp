#include "cli/completion.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <ranges>

#include "analysis/analyze.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "runs/open.hpp"
#include "runs/settings.hpp"
#include "runs/tuned_file.hpp"

namespace stallwatch::cli {
namespace {

constexpr std::string_view kBashScript = R"sh(_stallwatch() {
  local word words
  # COMP_WORDS is also split at = and :, and bash replaces only what follows the last of them.
  read -a words <<< "${COMP_LINE:0:COMP_POINT}."
  words[-1]=${words[-1]%.}
  local stays=${words[-1]%"${words[-1]##*[=:]}"}
  while IFS= read -r word; do
    COMPREPLY+=("$(printf %q "${word#"$stays"}")")
  done < <(stallwatch complete "${words[@]:1}" 2> /dev/null)
}
complete -o default -F _stallwatch stallwatch
)sh";

constexpr std::string_view kZshScript = R"sh(_stallwatch() {
  local -a found=(${(f)"$(stallwatch complete "${(@Q)words[2,CURRENT]}" 2> /dev/null)"})
  compadd -a found || _files
}
compdef _stallwatch stallwatch
)sh";

constexpr std::string_view kFishScript = R"sh(function __stallwatch
  set -l typed (commandline -ct)
  stallwatch complete (commandline -opc)[2..] "$typed" 2> /dev/null; or true
end
complete -c stallwatch -n '__stallwatch | string length -q' -f -a '(__stallwatch)'
)sh";

using Candidates = std::vector<std::string>;

// Returns the values to offer for an option. CLI11 exposes fixed choices only in the type name, as TEXT:{a,b}.
Candidates values_of(const CLI::Option& option) {
  if (std::ranges::contains(std::array{"RUN", "BEFORE", "AFTER", "CHANGE"}, option.get_name()))
    return list_runs(runs_home()) | std::views::transform(&RunLocation::name) | std::ranges::to<std::vector>();
  const std::string type = option.get_type_name();
  if (type == "PART,...") return {kParts.begin(), kParts.end()};
  if (type == "SETTING,..." || type == "SETTING=VALUE") return tunable_settings();
  if (type == "TARGET") return list_targets(std::filesystem::current_path());
  if (type == "RULE") return {"hang=10m", "idle-gpu=10m", "nan"};
  if (!type.contains('{')) return {};
  return split(std::string_view(type).substr(type.find('{')), "{,}") | std::ranges::to<Candidates>();
}

// Returns example changes for the first run named in `words`, or for the latest run.
Candidates changes_among(const std::vector<std::string>& words) {
  std::string run;
  for (std::size_t at = 1; run.empty() && at + 1 < words.size(); ++at) {
    const bool is_a_value = words[at - 1].starts_with('-') && words[at - 1] != "--json" && !words[at - 1].contains('=');
    if (!is_a_value && !words[at].starts_with('-') && !words[at].contains('=')) run = words[at];
  }
  const std::string flag = words.back().starts_with("--change=") ? "--change=" : "";
  Candidates changes{flag + "cores=4"};
  for (const StageReport& stage : analyze(open_run(find_run(runs_home(), run))).stages) {
    changes.insert(changes.end(), {flag + stage.name + ".replicas=2", flag + stage.name + ".speed=2"});
    if (stage.name == kLoader)
      changes.insert(changes.end(),
                     {flag + "num_workers=4", flag + "persistent_workers=on", flag + "prefetch_factor=4"});
  }
  return changes;
}

bool is_at_a_change(const std::vector<std::string>& words, const std::string& before) {
  if (before == "--change" || words.back().starts_with("--change=")) return true;
  return words.size() > 2 && words.front() == "whatif" && !before.starts_with('-') && !words.back().starts_with('-');
}

Candidates candidates_in(const CLI::App& command, const std::string& before, const std::string& typed) {
  if (const CLI::Option* option = before.starts_with('-') ? command.get_option_no_throw(before) : nullptr;
      option != nullptr && option->get_expected_min() > 0)
    return values_of(*option);
  if (const std::size_t equals = typed.find('='); typed.starts_with("--") && equals != std::string::npos) {
    const CLI::Option* option = command.get_option_no_throw(typed.substr(0, equals));
    Candidates values = option != nullptr ? values_of(*option) : Candidates{};
    for (std::string& value : values) value.insert(0, typed, 0, equals + 1);
    return values;
  }
  Candidates found = command_names(command);
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional() && !typed.starts_with('-')) return values_of(*option);
    if (!typed.starts_with('-') || option->get_group().empty()) continue;
    for (const std::string& name : option->get_lnames()) found.push_back("--" + name);
  }
  return found;
}

}  // namespace

std::vector<std::string> command_names(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) names.push_back(command->get_name());
  }
  return names;
}

int print_completion_script(const std::string& shell) {
  print_data(std::string(shell == "bash" ? kBashScript : shell == "zsh" ? kZshScript : kFishScript));
  return 0;
}

int print_completions(const CLI::App& app, const std::vector<std::string>& words) {
  if (words.empty() || std::ranges::contains(words | std::views::take(words.size() - 1), "--")) return 0;
  const CLI::App* command =
      words.size() == 1 || words.front() == "help" ? &app : app.get_subcommand_no_throw(words.front());
  if (command == nullptr) return 0;
  const std::string before = words.size() > 1 ? words.end()[-2] : "";
  for (const std::string& word :
       is_at_a_change(words, before) ? changes_among(words) : candidates_in(*command, before, words.back())) {
    if (word.starts_with(words.back())) print_data(word + '\n');
  }
  return 0;
}

}  // namespace stallwatch::cli
