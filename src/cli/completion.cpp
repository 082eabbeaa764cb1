#include "cli/completion.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "cli/output.hpp"
#include "runs/folder.hpp"

namespace stallwatch::cli {
namespace {

constexpr std::string_view kBashScript = R"sh(_stallwatch() {
  local word
  while IFS= read -r word; do
    COMPREPLY+=("$(printf %q "$word")")
  done < <(stallwatch complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2> /dev/null)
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

// The parser lists the choices as TEXT:{a,b}.
Candidates values_of(const CLI::Option& option) {
  if (std::ranges::contains(std::array{"RUN", "BEFORE", "AFTER", "CHANGE"}, option.get_name()))
    return list_runs(runs_home()) | std::views::transform(&RunLocation::name) | std::ranges::to<std::vector>();
  const std::string type = option.get_type_name();
  if (!type.contains('{')) return {};
  return split(std::string_view(type).substr(type.find('{')), "{,}") | std::ranges::to<Candidates>();
}

Candidates candidates_in(const CLI::App& verb, const std::string& before, const std::string& typed) {
  if (const CLI::Option* option = before.starts_with('-') ? verb.get_option_no_throw(before) : nullptr;
      option != nullptr && option->get_expected_min() > 0)
    return values_of(*option);
  Candidates found;
  for (const CLI::Option* option : verb.get_options()) {
    if (option->get_positional() && !typed.starts_with('-')) return values_of(*option);
    if (!typed.starts_with('-') || option->get_group().empty()) continue;
    for (const std::string& name : option->get_lnames()) found.push_back("--" + name);
  }
  for (const CLI::App* inner : verb.get_subcommands({})) {
    if (!inner->get_group().empty()) found.push_back(inner->get_name());
  }
  return found;
}

}  // namespace

int print_completion_script(const std::string& shell) {
  print_data(std::string(shell == "bash" ? kBashScript : shell == "zsh" ? kZshScript : kFishScript));
  return 0;
}

int print_completions(const CLI::App& grammar, const std::vector<std::string>& words) {
  if (words.empty() || std::ranges::contains(words | std::views::take(words.size() - 1), "--")) return 0;
  const CLI::App* verb = words.size() == 1 ? &grammar : grammar.get_subcommand_no_throw(words.front());
  if (verb == nullptr) return 0;
  for (const std::string& word : candidates_in(*verb, words.size() > 1 ? words.end()[-2] : "", words.back())) {
    if (word.starts_with(words.back())) print_data(word + '\n');
  }
  return 0;
}

}  // namespace stallwatch::cli
