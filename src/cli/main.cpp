// Parses the command line, and runs the command that it names.
#include <algorithm>
#include <format>
#include <iostream>

#include "base/error.hpp"
#include "base/exit.hpp"
#include "base/text.hpp"
#include "cli/completion.hpp"
#include "cli/installation.hpp"
#include "cli/parser.hpp"
#include "cli/remote.hpp"
#include "cli/suggestion.hpp"
#include "targets/agent/batch.hpp"
#include "trials/trial_folder.hpp"

namespace stallwatch::cli {
namespace {

std::string help_command(const CLI::App& command) {
  return std::format("`stallwatch {}--help`", command.get_parent() != nullptr ? command.get_name() + ' ' : "");
}

Error unknown_command(const CLI::App& app, const std::string& typed) {
  const std::string suggestion = suggest(typed, command_names(app));
  const std::string remedy =
      " To record a job, use `stallwatch run -- COMMAND`. " + help_command(app) + " lists the commands";
  return bad_input(std::format("unknown command '{}'.{}", typed, suggestion.empty() ? remedy : suggestion));
}

Error unknown_option(const CLI::App& command, const std::string& argument) {
  const std::string typed = argument.substr(0, argument.find('='));
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return bad_input(std::format("unknown option '{}'.{} See {}", typed, suggest(typed, names), help_command(command)));
}

int dispatch(std::vector<std::string> words) {
  Parser parser;
  CLI::App& app = parser.app;
  if (!words.empty() && words[0] == "complete") return print_completions(app, {words.begin() + 1, words.end()});
  if (words.size() > 1 && words[0] == "batch")
    return targets::run_batch({.folder = words[1]}, {words.begin() + 2, words.end()});

  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.empty() && !words[0].starts_with('-') && app.get_subcommand_no_throw(words[0]) == nullptr)
    throw unknown_command(app, words[0]);

  // The arguments after `--` belong to the job, so the parser must not see them.
  std::vector<std::string> after_dashes;
  if (const auto dashes = std::ranges::find(words, "--");
      dashes != words.end() && (words[0] == "run" || words[0] == "tune" || words[0] == "demo" || words[0] == "ssh")) {
    after_dashes.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::Success& asked_for_help) {
    return app.exit(asked_for_help);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const CLI::App& parsed = chosen.empty() ? app : *chosen.front();
    const std::vector<std::string> extras = parsed.remaining();
    const auto option = std::ranges::find_if(extras, [](const std::string& word) { return word.starts_with('-'); });
    if (option != extras.end() && !parsed.get_allow_extras()) throw unknown_option(parsed, *option);
    throw bad_input(std::format("{}. See {}", error.what(), help_command(parsed)));
  }
  auto& command = parser.job.command;
  const bool runs_a_job = app.got_subcommand("run") || app.got_subcommand("tune");
  const CLI::App& chosen = runs_a_job ? *app.get_subcommands().front() : *app.get_subcommand("demo");
  command = chosen.remaining();
  if (runs_a_job && !command.empty()) {
    if (command.front().starts_with('-')) throw unknown_option(chosen, command.front());
    if (!after_dashes.empty()) command.emplace_back("--");
  }
  command.insert(command.end(), after_dashes.begin(), after_dashes.end());
  for (const char* name : {"ls", "top", "report", "logs", "serve", "restart-supervisors"}) {
    if (app.got_subcommand(name)) restart_supervisors();
  }
  if (runs_a_job || app.got_subcommand("ls") || app.got_subcommand("report")) recover_trials(tell);
  if (runs_a_job || app.got_subcommand("doctor")) restore_path_under_uvx();
  if (parser.action) return parser.action();
  std::cerr << app.help();
  return 2;
}

}  // namespace
}  // namespace stallwatch::cli

int main(int argc, char** argv) {
  return stallwatch::exit_status_of([&] { return stallwatch::cli::dispatch({argv + 1, argv + argc}); });
}
