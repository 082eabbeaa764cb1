// From the words of the command line to the verb that they name.
#include <algorithm>
#include <format>
#include <iostream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/completion.hpp"
#include "cli/grammar.hpp"
#include "cli/remote.hpp"
#include "targets/agent/batch.hpp"

namespace stallwatch::cli {
namespace {

int dispatch(std::vector<std::string> words) {
  Grammar grammar;
  CLI::App& app = grammar.app;
  if (!words.empty() && words[0] == "complete") return print_completions(app, {words.begin() + 1, words.end()});
  if (words.size() > 1 && words[0] == "batch")
    return targets::run_batch({.folder = words[1]}, {words.begin() + 2, words.end()});

  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.empty() && !words[0].starts_with('-') && app.get_subcommand_no_throw(words[0]) == nullptr)
    throw bad_input(std::format("'{}' is no verb; to record a job type `stallwatch run -- COMMAND`. The verbs are {}",
                                words[0], join(verbs_of(app), ", ")));

  // What follows `--` is the job's, and the parser never sees it.
  std::vector<std::string> after_dashes;
  if (const auto dashes = std::ranges::find(words, "--");
      dashes != words.end() && (words[0] == "run" || words[0] == "demo" || words[0] == "ssh")) {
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
    throw bad_input(std::format("{}; see stallwatch {}--help", error.what(),
                                chosen.empty() ? "" : chosen.front()->get_name() + ' '));
  }
  auto& command = grammar.job.command;
  command = app.get_subcommand(app.got_subcommand("run") ? "run" : "demo")->remaining();
  if (app.got_subcommand("run") && !command.empty()) {
    if (command.front().starts_with('-'))
      throw bad_input("run has no option " + command.front() + "; see stallwatch run --help");
    if (!after_dashes.empty()) command.emplace_back("--");
  }
  command.insert(command.end(), after_dashes.begin(), after_dashes.end());
  for (const char* name : {"ls", "top", "report", "logs", "serve", "tend"}) {
    if (app.got_subcommand(name)) revive_stewards();
  }
  if (grammar.action) return grammar.action();
  std::cerr << app.help();
  return 2;
}

}  // namespace
}  // namespace stallwatch::cli

int main(int argc, char** argv) {
  return stallwatch::exit_status_of([&] { return stallwatch::cli::dispatch({argv + 1, argv + argc}); });
}
