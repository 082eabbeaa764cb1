// Completion in a shell. Its script only asks `stallwatch complete`, so it never goes out of date.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace stallwatch::cli {

// Those that the help lists.
std::vector<std::string> verbs_of(const CLI::App& grammar);

int print_completion_script(const std::string& shell);

// `words` follow the command's name, and the last is being typed. Prints nothing where a file's name may go.
int print_completions(const CLI::App& grammar, const std::vector<std::string>& words);

}  // namespace stallwatch::cli
