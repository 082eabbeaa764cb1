// The folder of one `tune`, which holds its journal, its socket and its launches' runs. It is locked while in use.
#pragma once

#include <filesystem>
#include <functional>

#include "base/descriptor.hpp"

namespace stallwatch {

class TrialFolder {
 public:
  // Throws Error.
  TrialFolder();
  TrialFolder(const TrialFolder&) = delete;
  TrialFolder& operator=(const TrialFolder&) = delete;
  // Removes the folder, unless it holds a journal that could not be undone.
  ~TrialFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const Descriptor& lock() const { return lock_; }

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

// Undoes the trials of any `tune` on this host that was killed along with its helper, and tells what it did.
void recover_trials(const std::function<void(const std::string&)>& tell);

}  // namespace stallwatch
