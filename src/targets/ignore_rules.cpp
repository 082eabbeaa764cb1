#include "targets/ignore_rules.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <map>
#include <ranges>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// Git reads ignore files only inside a repository, so a plain folder is given a temporary empty one.
class EmptyRepository {
 public:
  EmptyRepository() : path_(fs::temp_directory_path() / "stallwatch-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw system_failure("cannot create " + path_);
    run_program({"env", "GIT_DEFAULT_HASH=sha1", "git", "init", "--quiet", "--bare", "--template=", path_});
  }
  EmptyRepository(const EmptyRepository&) = delete;
  EmptyRepository& operator=(const EmptyRepository&) = delete;
  ~EmptyRepository() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] std::vector<std::string> git_in(const fs::path& folder) const {
    return {"git", "-C", folder, "--git-dir", path_, "--work-tree", "."};
  }

 private:
  std::string path_;
};

// Names in the input and output are NUL-terminated. The input is a file, not a pipe, because git replies while it
// reads.
std::set<std::string> ask_git(std::vector<std::string> command, const std::vector<std::string>& words,
                              std::string_view input = "") {
  constexpr std::int64_t kTimeoutSeconds = 120;
  command.insert(command.end(), words.begin(), words.end());
  const Descriptor names(memfd_create("names", MFD_CLOEXEC));
  write_all(names, input, "the list of files");
  lseek(names.get(), 0, SEEK_SET);
  Child git(command, &names);
  std::string output;
  for (std::string bytes; !(bytes = git.read(1 << 16, kTimeoutSeconds)).empty();) output += bytes;
  // check-ignore exits with 1 if nothing is ignored.
  if (git.finish() > 1) throw Error("git cannot list the files to send: " + git.error_output());
  return split(output, std::string_view("\0", 1)) | std::ranges::to<std::set<std::string>>();
}

bool is_own_repository(const fs::path& folder) {
  return fs::exists(folder / ".git") && run_program({"git", "-C", folder, "rev-parse"}).status == 0;
}

// Testing stallwatch.toml alone is not enough, because people ignore that file for the host names in it.
bool is_unignored_part_of_repository(const fs::path& folder) {
  return std::ranges::any_of(std::array{"stallwatch.toml", "any-new-file"}, [&](const char* name) {
    // Exit status 1 means that the path is in a repository and not ignored.
    return run_program({"git", "-C", folder, "check-ignore", "--quiet", name}).status == 1;
  });
}

// Returns the files that .gitignore allows, each with whether its own repository tracks it.
std::map<std::string, bool> list_with_git(const fs::path& folder, const EmptyRepository& empty) {
  std::vector<std::string> git{"git", "-C", folder};
  if (!is_unignored_part_of_repository(folder) && !is_own_repository(folder)) git = empty.git_in(folder);
  std::map<std::string, bool> files;
  std::string untracked_in_clones;
  for (const std::string& entry :
       ask_git(git, {"ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"})) {
    const std::string name = entry.substr(2);
    const fs::file_status kind = fs::symlink_status(folder / name);
    if (!fs::is_directory(kind)) {
      if (fs::exists(kind)) files[name] = entry.front() != '?';
    } else if (fs::exists(folder / name / ".git")) {
      for (const auto& [inner, is_tracked] : list_with_git(folder / name, empty)) {
        const std::string path = fs::path(name) / inner;
        files[path] = is_tracked;
        if (!is_tracked) untracked_in_clones += "./" + path + '\0';
      }
    }
  }
  if (untracked_in_clones.empty()) return files;
  for (const std::string& path : ask_git(git, {"check-ignore", "--no-index", "-z", "--stdin"}, untracked_in_clones))
    files.erase(path.substr(2));
  return files;
}

}  // namespace

std::set<std::string> unignored_files(const fs::path& folder) {
  constexpr std::string_view kEmptyFile = "100644 e69de29bb2d1d6434b8b29ae775ad8c2e48c5391\t";
  const EmptyRepository empty;
  auto files = list_with_git(folder, empty) | std::views::keys | std::ranges::to<std::set>();
  // Putting all files in one index applies every .stallwatchignore to the clones below it too.
  std::string index;
  for (const std::string& file : files) index += std::string(kEmptyFile) + file + '\0';
  ask_git(empty.git_in(folder), {"update-index", "-z", "--index-info"}, index);
  for (const std::string& file :
       ask_git(empty.git_in(folder), {"ls-files", "-z", "--cached", "--ignored", "--exclude=__pycache__",
                                      "--exclude-per-directory=.stallwatchignore"}))
    files.erase(file);
  return files;
}

}  // namespace stallwatch::targets
