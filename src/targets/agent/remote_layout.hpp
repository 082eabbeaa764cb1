// The layout of a run's folder on the remote machine. job.sh and watchdog.sh use the same file names.
#pragma once

#include <algorithm>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "runs/joining.hpp"

namespace stallwatch::targets {

struct RemoteLayout {
  static constexpr const char* kJoinId = "job";

  // Returns whether a file of that name is stallwatch's, or a temporary copy of one. The job may write other files
  // there.
  static bool is_own(std::string_view name) {
    constexpr std::string_view kNames =
        "batch.sh deadline digest- disks ended fetched fetching host-key kept launched lock output pad parked "
        "restarted "
        "saved.draft saved.list saved.lock saved.reserve setup.sh slurm-job started stop terminated watchdog";
    if (name.starts_with("output.") && name.ends_with(".draft")) return true;
    if (name.starts_with('.') || name.starts_with("digest-")) {
      name = name.substr(0, name.find_last_not_of("0123456789") + 1);
      if (name.starts_with('.')) name.remove_prefix(1);
    }
    return std::ranges::contains(split(kNames, " "), name);
  }

  [[nodiscard]] bool has(const char* mark) const { return access((folder / mark).c_str(), F_OK) == 0; }
  [[nodiscard]] std::string read(const char* mark) const { return open_to_read(folder / mark).read_at(0, 4096); }
  [[nodiscard]] std::filesystem::path work() const { return folder / "work"; }
  // These exist on a pod: its volume, and the copies there of what the job wrote on the container disk.
  [[nodiscard]] std::filesystem::path volume() const { return folder.parent_path(); }
  [[nodiscard]] std::filesystem::path saved() const { return folder / "saved.files"; }
  [[nodiscard]] std::filesystem::path record() const { return joined_folder(folder / "runs", kJoinId); }

  std::filesystem::path folder;
};

}  // namespace stallwatch::targets
