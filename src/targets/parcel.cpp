#include "targets/parcel.hpp"

#include <fnmatch.h>

#include <format>
#include <set>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runs/folder.hpp"
#include "targets/link.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// Git reads its ignore files only for a repository, so a folder outside any borrows an empty one.
class EmptyRepository {
 public:
  EmptyRepository() : path_(fs::temp_directory_path() / "stallwatch-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw system_failure("cannot make " + path_);
    run_program({"git", "init", "--quiet", "--bare", path_});
  }
  EmptyRepository(const EmptyRepository&) = delete;
  EmptyRepository& operator=(const EmptyRepository&) = delete;
  ~EmptyRepository() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::set<std::string> unignored_files(const fs::path& folder) {
  std::optional<EmptyRepository> borrowed;
  // 1 is for a folder that is in a repository, and not ignored by it.
  if (run_program({"git", "-C", folder, "check-ignore", "--quiet", "stallwatch.toml"}).status != 1) borrowed.emplace();
  const auto list = [&](std::initializer_list<std::string> options) {
    std::vector<std::string> command{"git", "-C", folder};
    if (borrowed) command.insert(command.end(), {"--git-dir", borrowed->path(), "--work-tree", "."});
    command.insert(command.end(), {"ls-files", "-z", "--cached", "--others"});
    command.insert(command.end(), options);
    const Outcome outcome = run_program(command);
    if (outcome.status != 0) throw Error("git cannot list the files to send: " + outcome.complaint);
    const auto names = split(outcome.output, std::string_view("\0", 1));
    return std::set<std::string>(names.begin(), names.end());
  };
  const auto left_out = list({"--ignored", "--exclude-per-directory=.stallwatchignore", "--exclude=__pycache__"});
  std::set<std::string> files;
  for (const std::string& name : list({"--exclude-standard"})) {
    const fs::file_status status = fs::symlink_status(folder / name);
    if (left_out.contains(name) || !fs::exists(status)) continue;
    if (!fs::is_directory(status)) {
      files.insert(name);
    } else if (fs::exists(folder / name / ".git")) {
      for (const std::string& inner : unignored_files(folder / name)) files.insert(fs::path(name) / inner);
    }
  }
  return files;
}

void unpack_there(const Intent& intent, const std::string& part, Child& packer, const std::function<bool()>& goes_on) {
  const std::int64_t patience_s = 2 * intent.timeout_s;
  Child unpacker(
      command_there(intent, std::format("(umask 077; mkdir -p {0}) && cd {0} && exec tar --no-same-owner -xf -",
                                        quote_for_shell({intent.folder + '/' + part}))));
  bool is_whole = true;
  for (std::string bytes; is_whole && !(bytes = packer.read(1 << 18, patience_s)).empty();) {
    if (!goes_on()) throw Error("the sending was called off");
    is_whole = unpacker.write(bytes, patience_s);
  }
  // 1 is for a file that changed as it was read.
  if (is_whole && packer.finish() > 1) throw Error("cannot read what is to be sent: " + packer.complaint());
  unpacker.close_input();
  while (!unpacker.read(4096, patience_s).empty()) {
  }
  if (unpacker.finish() != 0 || !is_whole) {
    const std::string complaint = unpacker.complaint();
    throw Error("cannot send the files: " + (complaint.empty() ? "the machine does not answer" : complaint));
  }
}

}  // namespace

std::vector<std::string> choose_files(const Target& target) {
  std::set<std::string> unignored = unignored_files(target.project);
  for (const fs::path& own : {target.project / target.results_folder, runs_home()}) {
    const std::string prefix = (own / "").lexically_normal().lexically_relative(target.project);
    std::erase_if(unignored,
                  [&](const std::string& file) { return file.starts_with(prefix) && prefix.ends_with('/'); });
  }
  std::set<std::string> chosen;
  for (const std::string& entry : target.send) {
    std::string wanted = fs::path(entry).lexically_normal();
    if (wanted.ends_with('/')) wanted.pop_back();
    bool is_found = wanted == ".";
    for (const std::string& file : unignored) {
      if (wanted != "." && fnmatch(wanted.c_str(), file.c_str(), FNM_LEADING_DIR) != 0) continue;
      chosen.insert(file);
      is_found = true;
    }
    if (is_found) continue;
    const fs::path ignored = target.project / wanted;
    if (!fs::exists(ignored))
      throw bad_input(std::format("send names {}, which is not in {}", entry, target.project.string()));
    chosen.insert(wanted);
    if (!fs::is_directory(ignored)) continue;
    for (const auto& inner : fs::recursive_directory_iterator(ignored))
      chosen.insert(inner.path().lexically_relative(target.project));
  }
  return {chosen.begin(), chosen.end()};
}

void send_parcel(const Intent& intent, const Order& order, const std::function<bool()>& goes_on) {
  const fs::path command = fs::read_symlink("/proc/self/exe");
  Child tool({"tar", "-chf", "-", "--exclude=__pycache__", "--exclude=./page", "--exclude=./lib",
              "--exclude=./stallwatch-top", R"(--transform=s,^[^.].*,bin/stallwatch,;s,^\.,stallwatch,)", "-C",
              command.parent_path(), command.filename(), "-C", order.package, "."});
  unpack_there(intent, "tool", tool, goes_on);

  const Descriptor names(memfd_create("files", MFD_CLOEXEC));
  for (const std::string& file : order.files) write_all(names, file + '\0', "the list of files");
  lseek(names.get(), 0, SEEK_SET);
  Child work({"tar", "-cf", "-", "-C", order.target.project, "--no-recursion", "--null", "-T", "-"}, &names);
  unpack_there(intent, "work", work, goes_on);
}

}  // namespace stallwatch::targets
