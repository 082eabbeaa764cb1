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
  explicit InProject(const RemoteSpec& spec) : before_(fs::current_path(ignored_)) {
    fs::current_path(spec.project, ignored_);
  }
  InProject(const InProject&) = delete;
  InProject& operator=(const InProject&) = delete;
  ~InProject() { fs::current_path(before_, ignored_); }

 private:
  std::error_code ignored_;
  fs::path before_;
};

// Runs `script` on the machine with the folder's path in $folder, and returns its output.
std::string run_on_folder(const RemoteState& remote, const std::string& script) {
  constexpr std::int64_t kLongestRemovalSeconds = 3600;
  const RemoteSpec& spec = remote.spec;
  if (spec.token.empty() || fs::path(spec.folder).filename() != spec.token)
    throw Error(std::format("{} is not the folder that stallwatch made for this run", spec.folder));
  const Outcome outcome =
      run_program(remote_command(spec, std::format("folder={}; {}", quote_for_shell({spec.folder}), script)), "",
                  kLongestRemovalSeconds);
  if (outcome.status == 0) return outcome.output;
  throw Error(std::format("cannot remove {}: {}", describe_remote_folder(remote),
                          outcome.error_output.empty() ? "the machine does not respond" : outcome.error_output));
}

}  // namespace

std::string describe_remote_folder(const RemoteState& remote) {
  const RemoteSpec& spec = remote.spec;
  if (remote.machine.is_rented()) {
    const bool is_left = !spec.network_volume.empty() && remote.machine.began_at;
    return is_left ? std::format("{} on network volume {}", spec.folder, spec.network_volume) : "";
  }
  const std::string path = (spec.folder.starts_with('/') ? "" : "~/") + spec.folder;
  return spec.address.empty() ? path : std::format("{}:{}", spec.address.back(), path);
}

void check_remote_folder_can_go(const RemoteState& remote, bool discards) {
  const std::string name = remote.folder.filename();
  const std::string place = describe_remote_folder(remote);
  if (remote.machine.is_rented())
    throw Error(std::format("{} can only be removed from a pod that has that volume", place));
  if (discards && remote.machine.state != "unknown") return;
  const InProject in_project(remote.spec);
  const std::string answer = run_on_folder(remote, R"([ ! -e "$folder/launched" ] || echo stallwatch launched)");
  if (!answer.contains("stallwatch launched")) return;
  Connection connection(remote);
  if (connection.ask({{"do", "look"}}).at("state") != "ended")
    throw Error(
        std::format("the job in {} is still running. First run: stallwatch stop {}", place, quote_for_shell({name})));
  if (discards) return;
  Results results(remote);
  results.list(connection, Results::Scope::whole_folder);
  if (results.is_done()) return;
  throw Error(
      std::format("{} holds files that are not in {}: {}. Fetch them with `stallwatch fetch --all {}`, or add "
                  "--discard to remove them anyway",
                  place, remote.machine.results_folder, name_some(results.wanted_names()), quote_for_shell({name})));
}

void remove_remote_folder(const RemoteState& remote) {
  const InProject in_project(remote.spec);
  run_on_folder(
      remote, R"([ ! -L "$folder" ] || { echo it is a symlink >&2; exit 1; }; rm -rf --one-file-system -- "$folder")");
}

}  // namespace stallwatch::targets
