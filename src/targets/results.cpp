#include "targets/results.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <format>

#include "base/files.hpp"
#include "events/clock.hpp"
#include "events/event.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

}  // namespace

fs::path Results::place_of(const File& file) const {
  const fs::path place = folder_ / file.path;
  const fs::path within = fs::weakly_canonical(place.parent_path()).lexically_relative(fs::weakly_canonical(folder_));
  const bool is_plain = !file.path.contains('\0') && !std::ranges::contains(fs::path(file.path), fs::path(".."));
  if (!is_plain || within.empty() || *within.begin() == "..") throw Error("it would land outside the results folder");
  return place;
}

fs::path Results::draft_of(const File& file) const {
  const std::string version = std::format("{} {} {}", file.size, file.changed_at_ns, file.path);
  return folder_ / kDrafts / std::format("{:x}", XXH3_64bits(version.data(), version.size()));
}

void Results::list(Link& link, Scope scope) {
  const Json answer =
      link.ask({{"do", "list"}, {"patterns", patterns_}, {"all", scope.is_all}, {"last_chance", scope.is_last_chance}});
  if (scope.is_all) wanted_.clear();
  for (const Json& row : answer.at("files")) {
    const File file{.path = row.at(0),
                    .size = row.at(1),
                    .changed_at_ns = row.at(2),
                    .may_change = scope.is_all,
                    .may_be_torn = scope.may_be_torn};
    struct stat here{};
    if (lstat((folder_ / file.path).c_str(), &here) != 0 || here.st_size != file.size ||
        (here.st_mtim.tv_sec * kSecond) + here.st_mtim.tv_nsec != file.changed_at_ns) {
      wanted_.push_back(file);
    }
  }
}

// Returns whether nothing more is to be done for it.
bool Results::store(const File& file, const Json& piece) const {
  const fs::path draft = draft_of(file);
  if (piece.contains("fault")) throw Error(piece["fault"].get<std::string>());
  if (!piece.contains("bytes") || (!file.may_change && piece.at("changed_at_ns") != file.changed_at_ns)) {
    fs::remove(draft);
    return true;
  }
  const fs::path place = place_of(file);
  const auto& bytes = piece["bytes"].get_ref<const std::string&>();
  fs::create_directories(draft.parent_path());
  const Descriptor copy = open_to_append(draft);
  write_all(copy, bytes, place);
  if (!bytes.empty() && std::cmp_less(fs::file_size(draft), file.size)) return false;
  const timespec changed = as_timespec(file.changed_at_ns);
  futimens(copy.get(), std::array{changed, changed}.data());
  fchmod(copy.get(), (piece.value("mode", 0U) & 0755) | 0600);
  fs::create_directories(place.parent_path());
  if (file.may_be_torn && fs::is_regular_file(place) && fs::file_size(place) > fs::file_size(draft))
    fs::rename(place, place.string() + ".previous");
  fs::rename(draft, place);
  return true;
}

void Results::fetch(Link& link) {
  constexpr std::int64_t kBytesAtOnce = 4 << 20;
  constexpr std::size_t kFilesAtOnce = 256;
  if (wanted_.empty()) {
    if (!fault_.empty()) throw Error(std::exchange(fault_, ""));
    return;
  }
  Json parts = Json::array();
  for (std::int64_t room = kBytesAtOnce; room > 0 && parts.size() < std::min(wanted_.size(), kFilesAtOnce);) {
    const File& file = wanted_[parts.size()];
    std::error_code is_new;
    const auto offset = std::max<std::int64_t>(static_cast<std::int64_t>(fs::file_size(draft_of(file), is_new)), 0);
    const std::int64_t size = std::clamp<std::int64_t>(file.size - offset, 0, room);
    parts.push_back({file.path, offset, size});
    room -= size;
  }
  const Json answer = link.ask({{"do", "read"}, {"parts", parts}});
  for (std::size_t at = 0; at < parts.size(); ++at) {
    try {
      if (!store(wanted_.front(), answer.at("pieces").at(at))) return;
    } catch (const std::runtime_error& error) {
      fault_ = std::format("cannot fetch {}: {}", wanted_.front().path, error.what());
    }
    wanted_.pop_front();
  }
  if (!is_done()) return;
  fs::remove_all(folder_ / kDrafts);
  // The machine may be deleted next.
  if (const Descriptor folder = open_to_read(folder_); folder && syncfs(folder.get()) != 0)
    throw system_failure("cannot write " + folder_.string());
}

}  // namespace stallwatch::targets
