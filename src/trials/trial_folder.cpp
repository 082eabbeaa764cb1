#include "trials/trial_folder.hpp"

#include <sys/file.h>

#include <format>

#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/folder.hpp"
#include "system/machine.hpp"
#include "undo/records.hpp"
#include "undo/rollback.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

fs::path trials_home() { return fs::weakly_canonical(fs::absolute(runs_home())) / ".trials"; }

Descriptor lock_trial(const fs::path& folder, int flags) {
  Descriptor file(open((folder / "lock").c_str(), O_RDWR | O_CLOEXEC | flags, 0600));
  return file && flock(file.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(file) : Descriptor();
}

void remove_if_undone(const fs::path& folder) {
  std::error_code is_in_use;
  if (!fs::exists(folder / undo::kJournalFile, is_in_use)) fs::remove_all(folder, is_in_use);
}

}  // namespace

TrialFolder::TrialFolder() {
  std::error_code shows_below;
  fs::create_directories(trials_home(), shows_below);
  std::string pattern = trials_home() / (host_name() + "@XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr) throw system_failure("cannot create a folder in " + trials_home().string());
  path_ = pattern;
  lock_ = lock_trial(path_, O_CREAT);
  if (!lock_) throw system_failure("cannot lock " + path_.string());
}

TrialFolder::~TrialFolder() { remove_if_undone(path_); }

void recover_trials(const std::function<void(const std::string&)>& tell) {
  try {
    std::error_code has_none;
    for (const fs::path& folder : fs::directory_iterator(trials_home(), has_none)) {
      const Descriptor lock = lock_trial(folder, 0);
      if (!lock) continue;
      // The journal of another host that shares this folder names that host's files.
      if (!folder.filename().native().starts_with(host_name() + '@')) {
        const auto marked = fs::last_write_time(folder / undo::kJournalFile, has_none);
        if (!has_none && fs::file_time_type::clock::now() - marked > std::chrono::minutes(5))
          tell(std::format(
              "{} holds files that a killed `tune` on another host set aside. Run `stallwatch ls` there, or "
              "rename it to {}@old if this host has the same files",
              folder.string(), host_name()));
        continue;
      }
      const undo::Rollback result = undo::roll_back(folder, undo::Delay::unknown);
      if (result.undone > 0)
        tell(std::format("a killed `stallwatch tune` had left a trial's writes in place; went through its {}",
                         format_count(result.undone, "change")));
      for (const std::string& notice : result.notices) tell(notice);
      remove_if_undone(folder);
    }
  } catch (const Error&) {
    return;  // There is no runs folder, which the command itself reports.
  } catch (const std::exception& error) {
    tell(std::string("cannot undo the trial of a killed `stallwatch tune`: ") + error.what());
  }
}

}  // namespace stallwatch
