#include "targets/agent/saving.hpp"

#include <sys/file.h>

#include <algorithm>
#include <format>
#include <fstream>

#include "base/files.hpp"
#include "targets/protocol.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

fs::path saved_copy(const RemoteLayout& layout, const FoundFile& file) { return layout.saved().native() + file.source; }

bool is_saved(const RemoteLayout& layout, const FoundFile& file) {
  struct stat copy{};
  // A network volume may store times in whole seconds only.
  return lstat(saved_copy(layout, file).c_str(), &copy) == 0 && copy.st_size == file.size &&
         (nanos_of(copy.st_mtim) == file.changed_at_ns ||
          nanos_of(copy.st_mtim) == file.changed_at_ns / kSecond * kSecond);
}

void save_file(const RemoteLayout& layout, const FoundFile& file) {
  const fs::path draft = layout.folder / "saved.draft";
  std::error_code error;
  fs::copy_file(file.source, draft, fs::copy_options::overwrite_existing, error);
  if (!error) fs::create_directories(saved_copy(layout, file).parent_path(), error);
  if (!error) {
    const timespec changed = as_timespec(file.changed_at_ns);
    utimensat(AT_FDCWD, draft.c_str(), std::array{changed, changed}.data(), 0);
    fs::rename(draft, saved_copy(layout, file), error);
  }
  unlink(draft.c_str());
  if (error && error != std::errc::no_such_file_or_directory)
    throw Error(std::format("cannot copy {} onto the volume: {}", file.source, error.message()));
}

bool was_restarted(const RemoteLayout& layout) { return layout.has("restarted"); }

}  // namespace

void save_to_volume(const RemoteLayout& layout) {
  if (was_restarted(layout) || !layout.has("started")) return;
  const Descriptor lock = open_to_append(layout.folder / "saved.lock");
  flock(lock.get(), LOCK_EX);
  FileSearch search(layout, false);
  search.add_written_on_disk();
  std::ranges::sort(search.files, {}, &FoundFile::size);
  Json rows = Json::array();
  for (const FoundFile& file : search.files) rows.push_back({file.name, file.source, file.size, file.changed_at_ns});
  // The watchdog reserved this space so that the list fits on a full volume.
  unlink((layout.folder / "saved.reserve").c_str());
  std::string list;
  Json::to_cbor(rows, list);
  replace_file(layout.folder / "saved.list", list);
  std::string failure;
  for (const FoundFile& file : search.files) {
    try {
      if (!is_saved(layout, file)) save_file(layout, file);
    } catch (const Error& error) {
      if (failure.empty()) failure = error.what();
    }
  }
  if (syncfs(lock.get()) != 0) throw system_failure("cannot write to the volume");
  if (!failure.empty()) throw Error(failure);
}

std::vector<FoundFile> lost_with_container(const RemoteLayout& layout) {
  if (!was_restarted(layout)) return {};
  const Json rows = Json::from_cbor(std::ifstream(layout.folder / "saved.list"), true, false);
  if (!rows.is_array()) return {};
  std::vector<FoundFile> lost;
  for (const Json& row : rows) lost.push_back({row.at(0), row.at(1), row.at(2), row.at(3)});
  std::erase_if(lost, [&](const FoundFile& file) { return is_saved(layout, file); });
  return lost;
}

bool is_loss_unknown(const RemoteLayout& layout) { return was_restarted(layout) && !layout.has("saved.list"); }

}  // namespace stallwatch::targets
