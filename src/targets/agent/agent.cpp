#include "targets/agent/agent.hpp"

#include <glob.h>
#include <sys/stat.h>

#include <csignal>
#include <format>
#include <iostream>

#include "base/files.hpp"
#include "events/clock.hpp"
#include "store/followed_summary.hpp"
#include "store/layout.hpp"
#include "store/summary_writer.hpp"
#include "targets/agent/job.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

Nanos nanos_of(const timespec& time) { return (time.tv_sec * kSecond) + time.tv_nsec; }

Json pull(const Site& site, const Json& request) {
  constexpr std::size_t kOfEachFile = 512 << 10;
  std::size_t room = std::size_t{16} << 20;
  std::map<std::string, fs::path> files{{kRemoteOutput, site.folder / "output"}};
  std::error_code is_missing;
  for (const auto& entry : fs::directory_iterator(site.record(), is_missing)) {
    const fs::path extension = entry.path().extension();
    if (extension == ".summary" || (extension == ".detail" && request.at("detail")))
      files[entry.path().filename()] = entry;
  }
  Json answer{{"pieces", Json::object()}, {"gone", Json::array()}};
  for (const auto& [name, path] : files) {
    const std::size_t offset = request.at("offsets").value(name, std::size_t{0});
    const std::size_t size = fs::file_size(path, is_missing);
    if (is_missing || size <= offset) continue;
    const std::string bytes = open_to_read(path).read_at(offset, std::min({size - offset, kOfEachFile, room}));
    room -= bytes.size();
    answer["pieces"][name] = {{"bytes", bytes}, {"left", size - offset - bytes.size()}};
  }
  for (const auto& [name, offset] : request.at("offsets").items()) {
    if (!files.contains(name)) answer["gone"].push_back(name);
  }
  return answer;
}

// A summary of a few hundred intervals, and no points.
Json digest(const Site& site, const Json& request) {
  FollowedSummary summary(site.record() / request.at("name").get<std::string>());
  summary.look();
  while (summary.read_figures()) {
  }
  const fs::path draft = site.folder / std::format("digest-{}", getpid());
  SummaryWriter writer(draft);
  const Descriptor file = open_to_read(draft);
  fs::remove(draft);
  writer.write(summary.run().start);
  writer.write(summary.run().notes);
  for (const Totals& interval : summary.run().intervals) writer.write(interval);
  return {{"bytes", file.read_at(0, static_cast<std::size_t>(lseek(file.get(), 0, SEEK_END)))}};
}

std::vector<fs::path> match(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<fs::path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

class Lister {
 public:
  // In the job's folder.
  Json list(const Site& site, const Json& request) {
    struct stat started{};
    files_ = Json::array();
    if (stat((site.folder / "started").c_str(), &started) != 0) return {{"files", files_}};
    auto patterns = request.at("patterns").get<std::vector<std::string>>();
    since_ = patterns.empty() ? nanos_of(started.st_ctim) : 0;
    takes_all_ = request.at("all");
    if (takes_all_) told_.clear();
    if (patterns.empty()) patterns = {"."};
    for (const std::string& pattern : patterns) {
      for (const fs::path& path : match(pattern)) visit(path, 0);
    }
    return {{"files", files_}};
  }

 private:
  void visit(const fs::path& path, int depth) {
    constexpr Nanos kLeftAlone = 2 * kSecond;
    struct stat file{};
    if (stat(path.c_str(), &file) != 0 || path.filename() == "__pycache__") return;
    std::error_code vanished;
    if (S_ISDIR(file.st_mode) && (depth == 0 || !fs::is_symlink(path, vanished))) {
      for (const auto& entry : fs::directory_iterator(path, vanished)) visit(entry, depth + 1);
    }
    const Nanos changed = nanos_of(file.st_mtim);
    if (!S_ISREG(file.st_mode) || nanos_of(file.st_ctim) < since_) return;
    if (!takes_all_ && std::abs(read_clock(CLOCK_REALTIME) - changed) < kLeftAlone) return;
    const std::string name = path.lexically_normal();
    if (std::exchange(told_[name], changed + 1) != changed + 1) files_.push_back({name, file.st_size, changed});
  }

  std::map<std::string, Nanos> told_;
  Json files_;
  Nanos since_ = 0;
  bool takes_all_ = false;
};

Json read_parts(const Json& request) {
  Json pieces = Json::array();
  for (const Json& part : request.at("parts")) {
    const Descriptor file = open_to_read(part.at(0));
    std::string bytes(part.at(2).get<std::size_t>(), '\0');
    struct stat facts{};
    const ssize_t size = file ? pread(file.get(), bytes.data(), bytes.size(), part.at(1)) : -1;
    if (size >= 0 && fstat(file.get(), &facts) == 0) {
      bytes.resize(static_cast<std::size_t>(size));
      pieces.push_back({{"bytes", bytes}, {"changed_at_ns", nanos_of(facts.st_mtim)}, {"mode", facts.st_mode}});
    } else {
      pieces.push_back(errno == ENOENT ? Json::object() : Json{{"fault", system_failure("cannot read it").what()}});
    }
  }
  return {{"pieces", pieces}};
}

Json answer(const Site& site, Lister& lister, const Json& request) {
  const std::string verb = request.at("do");
  if (verb == "start") start_job(site, request);
  if (verb == "mark") replace_file(site.folder / request.at("name").get<std::string>(), request.value("text", ""));

  if (verb == "look") return look_at_job(site);
  if (verb == "pull") return pull(site, request);
  if (verb == "digest") return digest(site, request);
  if (verb == "list") return lister.list(site, request);
  return verb == "read" ? read_parts(request) : Json::object();
}

}  // namespace

void serve_steward(const fs::path& folder) {
  // A link that drops must not cut a start in two.
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  const Site site{.folder = fs::canonical(folder)};
  fs::current_path(site.work());
  const auto read = [](std::size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(static_cast<std::size_t>(std::cin.read(bytes.data(), static_cast<std::streamsize>(size)).gcount()));
    return bytes;
  };
  Lister lister;
  std::cout << kGreeting << std::flush;
  for (Json request = decode(read); request.is_object(); request = decode(read)) {
    try {
      std::cout << encode(answer(site, lister, request)) << std::flush;
    } catch (const std::exception& error) {
      std::cout << encode({{"error", error.what()}}) << std::flush;
    }
  }
}

}  // namespace stallwatch::targets
