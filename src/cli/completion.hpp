// Shell completion. The installed script only calls `stallwatch complete`, so it never goes out of date.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace stallwatch::cli {

// Returns the names of the commands that --help lists.
std::vector<std::string> command_names(const CLI::App& app);

int print_completion_script(const std::string& shell);

// Prints the completions of the last of `words`, which are the arguments typed so far. Prints nothing where a file name
// is expected, so that the shell completes it.
int print_completions(const CLI::App& app, const std::vector<std::string>& words);

}  // namespace stallwatch::cli
