#include "targets/results.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <ranges>

#include "base/files.hpp"
#include "base/text.hpp"
#include "events/clock.hpp"
#include "events/event.hpp"
#include "store/layout.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// Renames instead of deleting, because the path may hold the only copy of an earlier checkpoint, or the user's own
// file.
void set_aside(const fs::path& path) {
  constexpr std::size_t kLongestStem = 230;
  const std::string stem = path.filename().string().substr(0, kLongestStem) + ".previous";
  fs::path aside = path.parent_path() / stem;
  for (int number = 2; fs::exists(fs::symlink_status(aside)); ++number)
    aside.replace_filename(std::format("{}-{}", stem, number));
  fs::rename(path, aside);
}

}  // namespace

std::string name_some(const std::vector<std::string>& names) {
  constexpr std::ptrdiff_t kMostNamed = 5;
  const std::ptrdiff_t named = std::min(std::ssize(names), kMostNamed);
  const std::string text = printable(join({names.begin(), names.begin() + named}, ", "));
  return named == std::ssize(names) ? text : std::format("{} and {} more", text, std::ssize(names) - named);
}

// The agent belongs to the release that started the run, so a row may lack the source.
Results::File Results::file_of(const Json& row) {
  return {.name = row.at(0), .source = row.at(row.size() > 3 ? 3 : 0), .size = row.at(1), .changed_at_ns = row.at(2)};
}

bool Results::is_here(const File& file) const {
  struct stat here{};
  return lstat((folder_ / file.name).c_str(), &here) == 0 && S_ISREG(here.st_mode) && here.st_size == file.size &&
         (here.st_mtim.tv_sec * kSecond) + here.st_mtim.tv_nsec == file.changed_at_ns;
}

// Returns the file's destination, after creating its parents and moving aside any folder of the same name.
fs::path Results::make_way_for(const File& file) const {
  const fs::path name = file.name;
  const fs::path place = folder_ / name;
  const fs::path within = fs::weakly_canonical(place.parent_path()).lexically_relative(fs::weakly_canonical(folder_));
  const bool is_plain = !file.name.contains('\0') && name.is_relative() && name.has_filename() &&
                        name.filename() != "." && !std::ranges::contains(name, fs::path(".."));
  if (!is_plain || within.empty() || *within.begin() == "..") throw Error("its path leads outside the results folder");
  for (fs::path above = folder_; const fs::path& part : name.parent_path()) {
    above /= part;
    if (fs::is_regular_file(fs::symlink_status(above))) set_aside(above);
  }
  fs::create_directories(place.parent_path());
  if (fs::is_directory(fs::symlink_status(place)) && rmdir(place.c_str()) != 0) set_aside(place);
  return place;
}

fs::path Results::draft_of(const File& file) const {
  const std::string version = std::format("{} {} {}", file.size, file.changed_at_ns, file.name);
  return folder_ / kDrafts / std::format("{:x}", XXH3_64bits(version.data(), version.size()));
}

void Results::list(Connection& connection, Scope scope) {
  const bool is_all = scope != Scope::changed;
  Json answer = connection.ask({{"do", "list"},
                                {"patterns", scope == Scope::whole_folder ? Json::array() : Json(remote_.spec.results)},
                                {"all", is_all},
                                {"whole_folder", scope == Scope::whole_folder},
                                {"last_chance", scope == Scope::whole_pod},
                                {"network_volume", !remote_.spec.network_volume.empty()}});
  if (is_all) {
    wanted_.clear();
    failed_.clear();
    lost_.clear();
    first_failure_.clear();
    for (const Json& row : answer.value("lost", Json::array())) lost_.push_back(file_of(row));
    is_loss_unknown_ = answer.value("is_loss_unknown", false);
  }
  for (;; answer = connection.ask({{"do", "list_more"}})) {
    for (const Json& row : answer.at("files")) {
      File file = file_of(row);
      file.may_change = is_all;
      if (!is_here(file)) wanted_.push_back(std::move(file));
    }
    if (!answer.value("more", false)) return;
  }
}

// Returns whether the file is finished with.
bool Results::store(const File& file, const Json& piece) const {
  const fs::path draft = draft_of(file);
  if (piece.contains("fault")) throw Error(piece["fault"].get<std::string>());
  if (!piece.contains("bytes") || (!file.may_change && piece.at("changed_at_ns") != file.changed_at_ns)) {
    unlink(draft.c_str());
    return true;
  }
  const auto& bytes = piece["bytes"].get_ref<const std::string&>();
  fs::create_directories(draft.parent_path());
  const Descriptor copy = open_to_append(draft);
  write_all(copy, bytes, folder_ / file.name);
  if (!bytes.empty() && std::cmp_less(fs::file_size(draft), file.size)) return false;
  const timespec changed = as_timespec(file.changed_at_ns);
  futimens(copy.get(), std::array{changed, changed}.data());
  fchmod(copy.get(), (piece.value("mode", 0U) & 0755) | 0600);
  const fs::path place = make_way_for(file);
  const bool may_be_torn = file.may_change && remote_.machine.job_status != 0;
  if (may_be_torn && fs::is_regular_file(place) && fs::file_size(place) > fs::file_size(draft)) set_aside(place);
  fs::rename(draft, place);
  return true;
}

void Results::fetch(Connection& connection) {
  constexpr std::int64_t kBytesAtOnce = 4 << 20;
  constexpr std::size_t kFilesAtOnce = 256;
  Json parts = Json::array();
  for (std::int64_t room = kBytesAtOnce; room > 0 && parts.size() < std::min(wanted_.size(), kFilesAtOnce);) {
    const File& file = wanted_[parts.size()];
    std::error_code is_new;
    const auto offset = std::max<std::int64_t>(static_cast<std::int64_t>(fs::file_size(draft_of(file), is_new)), 0);
    const std::int64_t size = std::clamp<std::int64_t>(file.size - offset, 0, room);
    parts.push_back({file.source, offset, size});
    room -= size;
  }
  const Json answer = connection.ask({{"do", "read"}, {"parts", parts}});
  for (std::size_t at = 0; at < parts.size(); ++at, wanted_.pop_front()) {
    const File& file = wanted_.front();
    std::string why;
    try {
      if (!store(file, answer.at("pieces").at(at))) return;
      continue;
    } catch (const fs::filesystem_error& error) {
      why = std::format("cannot write in {}: {}", folder_.string(), error.code().message());
    } catch (const Error& error) {
      why = error.what();
    }
    unlink(draft_of(file).c_str());  // The partial file may be what filled the disk.
    if (first_failure_.empty()) first_failure_ = std::format("cannot fetch {}: {}", file.name, why);
    failed_.push_back(file);
  }
  if (is_done()) finish();
}

// The machine may be deleted next, so the files must be synced to disk.
void Results::finish() {
  std::error_code ignored;
  fs::remove_all(folder_ / kDrafts, ignored);
  if (const Descriptor folder = open_to_read(folder_); folder && syncfs(folder.get()) != 0 && first_failure_.empty())
    first_failure_ = system_failure("cannot write in " + folder_.string()).what();
}

std::vector<std::string> Results::wanted_names() const {
  return wanted_ | std::views::transform(&File::name) | std::ranges::to<std::vector>();
}

std::string Results::failure() const {
  const std::string text = printable(first_failure_);
  return failed_.size() < 2 ? text
                            : std::format("{} (and {})", text, format_count(std::ssize(failed_) - 1, "other file"));
}

void Results::note_missing() const {
  Json rows = Json::array();
  const auto add = [&](const File& file) { rows.push_back({file.name, file.size, file.changed_at_ns}); };
  std::ranges::for_each(lost_, add);
  std::ranges::for_each(failed_, add);
  std::ranges::for_each(wanted_, add);
  std::string list;
  Json::to_cbor(rows, list);
  try {
    replace_file(remote_.folder / kMissingFile, list);
  } catch (const Error&) {
    unlink((remote_.folder / kMissingFile).c_str());
  }
}

std::vector<std::string> Results::still_missing() const {
  const Json rows = Json::from_cbor(std::ifstream(remote_.folder / kMissingFile), true, false);
  std::vector<std::string> names;
  for (const Json& row : rows.is_array() ? rows : Json::array()) {
    if (const File file = file_of(row); !is_here(file)) names.push_back(file.name);
  }
  return names;
}

}  // namespace stallwatch::targets
