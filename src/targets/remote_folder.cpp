#include "targets/remote_folder.hpp"

#include <format>

#include "base/text.hpp"
#include "targets/results.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// Enters the project's folder for its lifetime, because the user's ssh command may name files there.
class InProject {
 public:
  explicit InProject(const Intent& intent) : before_(fs::current_path(ignored_)) {
    fs::current_path(intent.project, ignored_);
  }
  InProject(const InProject&) = delete;
  InProject& operator=(const InProject&) = delete;
  ~InProject() { fs::current_path(before_, ignored_); }

 private:
  std::error_code ignored_;
  fs::path before_;
};

// Runs `script` on the machine with the folder's path in $folder, and returns its output.
std::string run_on_folder(const Books& books, const std::string& script) {
  constexpr std::int64_t kLongestRemovalSeconds = 3600;
  const Intent& intent = books.intent;
  if (intent.token.empty() || fs::path(intent.folder).filename() != intent.token)
    throw Error(std::format("{} is not the folder that stallwatch made for this run", intent.folder));
  const Outcome outcome =
      run_program(command_there(intent, std::format("folder={}; {}", quote_for_shell({intent.folder}), script)), "",
                  kLongestRemovalSeconds);
  if (outcome.status == 0) return outcome.output;
  throw Error(std::format("cannot remove {}: {}", describe_remote_folder(books),
                          outcome.complaint.empty() ? "the machine does not respond" : outcome.complaint));
}

}  // namespace

std::string describe_remote_folder(const Books& books) {
  const Intent& intent = books.intent;
  if (books.machine.is_rented()) {
    const bool is_left = !intent.network_volume.empty() && books.machine.began_at;
    return is_left ? std::format("{} on network volume {}", intent.folder, intent.network_volume) : "";
  }
  const std::string path = (intent.folder.starts_with('/') ? "" : "~/") + intent.folder;
  return intent.address.empty() ? path : std::format("{}:{}", intent.address.back(), path);
}

void check_remote_folder_can_go(const Books& books, bool discards) {
  const std::string name = books.folder.filename();
  const std::string place = describe_remote_folder(books);
  if (books.machine.is_rented())
    throw Error(std::format("{} can only be removed from a pod that has that volume", place));
  if (discards && books.machine.state != "unknown") return;
  const InProject in_project(books.intent);
  const std::string answer = run_on_folder(books, R"([ ! -e "$folder/launched" ] || echo stallwatch launched)");
  if (!answer.contains("stallwatch launched")) return;
  Link link(books);
  if (link.ask({{"do", "look"}}).at("state") != "ended")
    throw Error(std::format("the job in {} is still running. First run: stallwatch stop {}", place, quote_for_shell({name})));
  if (discards) return;
  Results results(books);
  results.list(link, Results::Scope::whole_folder);
  if (results.is_done()) return;
  throw Error(
      std::format("{} holds files that are not in {}: {}. Fetch them with `stallwatch fetch --all {}`, or add --discard to remove them anyway",
                  place, books.machine.results_folder, name_some(results.wanted_names()), quote_for_shell({name})));
}

void remove_remote_folder(const Books& books) {
  const InProject in_project(books.intent);
  run_on_folder(books,
                R"([ ! -L "$folder" ] || { echo it is a symlink >&2; exit 1; }; rm -rf --one-file-system -- "$folder")");
}

}  // namespace stallwatch::targets
