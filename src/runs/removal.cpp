#include "runs/removal.hpp"

#include <algorithm>
#include <array>
#include <format>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "store/block.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

bool is_plain_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(fs::symlink_status(path, unreadable));
}

// A damaged file is recognized by its header or any valid block, and an empty file only by its private mode.
bool has_run_format(const fs::path& path) {
  constexpr std::size_t kEnoughBytes = 1 << 20;
  if (!is_plain_file(path)) return false;
  if (fs::is_empty(path)) return fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write);
  const std::string start = open_to_read(path).read_at(0, kEnoughBytes);
  const Scan scan = scan_blocks(start);
  return scan.version || !scan.blocks.empty();
}

std::vector<fs::path> numbered_segments_of(const fs::path& summary) {
  auto segments = segments_of(summary);
  std::erase_if(segments, [&](const fs::path& segment) {
    return segment.filename() != segment_path(summary, segment_number(segment)).filename();
  });
  return segments;
}

bool is_own_summary(const fs::path& summary) {
  return has_run_format(summary) ||
         (is_plain_file(summary) && std::ranges::any_of(numbered_segments_of(summary), has_run_format));
}

// Returns whether `path` is one of the files that belong to the whole run, and not to one host.
bool is_own_file(const fs::path& path) {
  constexpr std::array<std::string_view, 15> kNames{kPlanFile,   kMachineFile,    kSupervisorLock,   kRemoteOutput,
                                                    kStopFile,   kDiscardFile,    kFetchFile,        kLoginKey,
                                                    kKnownHosts, kDigestDraft,    kMissingFile,      kLostFile,
                                                    kKeepFile,   kCheckpointFile, "remote.login.pub"};
  std::string name = path.filename();
  if (name.ends_with(".draft")) return path.stem().has_extension() && segment_number(path) > 0;
  if (name.starts_with("remote.") && name.ends_with("-behind")) return has_run_format(path);
  // replace_file names its temporary files .NAME followed by a number.
  if (const std::size_t last = name.find_last_not_of("0123456789"); name.starts_with('.') && last + 1 < name.size()) {
    name = name.substr(1, last);
    if (name.ends_with(".summary") || name.ends_with(".detail") || name.ends_with(".trace"))
      return has_run_format(path);
  }
  return std::ranges::contains(kNames, name);
}

void remove_plain_file(const fs::path& path) {
  if (is_plain_file(path)) fs::remove(path);
}

fs::path plain_folder_of(const RunLocation& run) {
  return fs::absolute(run.summaries.front()).lexically_normal().parent_path();
}

}  // namespace

RunLocation own_part_of(const RunLocation& run) {
  if (const fs::path folder = plain_folder_of(run); fs::is_symlink(folder)) {
    throw bad_input(std::format("{} is a symlink to {}, and rm does not follow symlinks", folder.string(),
                                fs::read_symlink(folder).string()));
  }
  RunLocation own = run;
  std::erase_if(own.summaries, std::not_fn(is_own_summary));
  const fs::path plan = run.folder() / kPlanFile;
  const bool is_whole_run = run.summaries == summaries_in(run.summaries.front().parent_path());
  if (own.summaries.empty() && is_whole_run && has_run_format(plan)) own.summaries = {plan};
  if (own.summaries.empty())
    throw bad_input(std::format("{} was not written by stallwatch", run.summaries.front().string()));
  return own;
}

RunLocation find_run_exactly(const fs::path& home, const std::string& wanted) {
  if (wanted.contains('/')) return own_part_of(find_run(home, wanted));
  const auto run = wanted.empty() || wanted.starts_with('.') ? std::nullopt : run_in(home / wanted);
  if (!run)
    throw bad_input(std::format("no run is named '{}'. rm needs full names, as `stallwatch ls` lists them", wanted));
  return own_part_of(*run);
}

bool remove_run(const RunLocation& run) {
  const fs::path folder = run.folder();
  for (const fs::path& summary : run.summaries) {
    std::ranges::for_each(numbered_segments_of(summary), remove_plain_file);
    for (const fs::path& trace : traces_of(summary)) {
      if (has_run_format(trace)) fs::remove(trace);
    }
    for (const auto path_of :
         {index_path, output_path, stop_path, stalled_path, profile_request_path, raw_profile_path})
      remove_plain_file(path_of(summary));
    remove_plain_file(raw_profile_path(summary) += ".tmp");  // torch writes under this name first.
    remove_plain_file(summary);
  }
  std::error_code error;
  if (std::ranges::none_of(summaries_in(folder), is_own_summary)) {
    for (const auto& entry : fs::directory_iterator(folder, error)) {
      if (is_own_file(entry)) remove_plain_file(entry);
    }
  }
  if (rmdir(folder.c_str()) != 0) return false;
  for (const auto& entry : fs::directory_iterator(folder.parent_path(), error)) {
    const bool is_a_join = entry.path().filename().native().starts_with(".join-");
    if (is_a_join && fs::read_symlink(entry.path(), error) == folder.filename()) fs::remove(entry.path(), error);
  }
  return true;
}

}  // namespace stallwatch
