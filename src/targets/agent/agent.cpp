#include "targets/agent/agent.hpp"

#include <sys/stat.h>

#include <csignal>
#include <format>
#include <future>
#include <iostream>

#include "base/files.hpp"
#include "events/clock.hpp"
#include "runs/output_file.hpp"
#include "store/followed_summary.hpp"
#include "store/layout.hpp"
#include "store/summary_writer.hpp"
#include "targets/agent/job.hpp"
#include "targets/agent/lister.hpp"
#include "targets/agent/saving.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

Json pull(const Site& site, const Json& request) {
  constexpr std::size_t kOfEachFile = 512 << 10;
  std::size_t room = std::size_t{16} << 20;
  std::map<std::string, fs::path> files;
  std::error_code is_missing;
  for (const auto& entry : fs::directory_iterator(site.record(), is_missing)) {
    const fs::path extension = entry.path().extension();
    if (extension == ".summary" || (extension == ".detail" && request.at("detail")))
      files[entry.path().filename()] = entry;
  }
  Json answer{{"pieces", Json::object()}, {"gone", Json::array()}};
  const OutputPiece output =
      read_output(site.folder / "output", request.at("offsets").value(kRemoteOutput, std::size_t{0}), kOfEachFile);
  if (!output.bytes.empty())
    answer["pieces"][kRemoteOutput] = {{"bytes", output.bytes}, {"left", output.left}, {"offset", output.offset}};
  for (const auto& [name, path] : files) {
    const std::size_t offset = request.at("offsets").value(name, std::size_t{0});
    const std::size_t size = fs::file_size(path, is_missing);
    if (is_missing || size <= offset) continue;
    const std::string bytes = open_to_read(path).read_at(offset, std::min({size - offset, kOfEachFile, room}));
    room -= bytes.size();
    answer["pieces"][name] = {{"bytes", bytes}, {"left", size - offset - bytes.size()}};
  }
  for (const auto& [name, offset] : request.at("offsets").items()) {
    if (!files.contains(name) && name != kRemoteOutput) answer["gone"].push_back(name);
  }
  return answer;
}

// Condenses a summary file to a few hundred intervals, without its metric points.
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

Json read_parts(const Site& site, const Json& request) {
  // Touching this file restarts the watchdog's grace period.
  futimens(Descriptor(open((site.folder / "fetching").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)).get(), nullptr);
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
      // A path that has changed between file and folder is picked up by the next listing.
      const bool is_gone = errno == ENOENT || errno == EISDIR || errno == ENOTDIR;
      pieces.push_back(is_gone ? Json::object() : Json{{"fault", system_failure("cannot read the remote file").what()}});
    }
  }
  return {{"pieces", pieces}};
}

// The copy continues between requests, because it may take longer than the supervisor waits for a reply.
Json go_on_saving(const Site& site, std::future<void>& saving) {
  if (!saving.valid()) saving = std::async(std::launch::async, save_to_volume, site);
  if (saving.wait_for(std::chrono::milliseconds(500)) != std::future_status::ready) return {{"is_saving", true}};
  try {
    saving.get();
    return Json::object();
  } catch (const std::runtime_error& error) {
    return {{"failure", error.what()}};
  }
}

Json look(const Site& site) {
  Json job = look_at_job(site);
  job["folder"] = site.folder;
  return job;
}

Json answer(const Site& site, Lister& lister, std::future<void>& saving, const Json& request) {
  const std::string verb = request.at("do");
  if (verb == "start") start_job(site, request);
  if (verb == "mark") replace_file(site.folder / request.at("name").get<std::string>(), request.value("text", ""));

  if (verb == "look") return look(site);
  if (verb == "pull") return pull(site, request);
  if (verb == "digest") return digest(site, request);
  if (verb == "list") return lister.list(site, request);
  if (verb == "list_more") return lister.next_page();
  if (verb == "save") return go_on_saving(site, saving);
  return verb == "read" ? read_parts(site, request) : Json::object();
}

}  // namespace

void save_for_watchdog(const fs::path& folder) { save_to_volume({.folder = fs::canonical(folder)}); }

void serve_steward(const fs::path& folder) {
  // A dropped connection must not interrupt a job's start halfway.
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
  std::future<void> saving;
  std::cout << kGreeting << std::flush;
  for (Json request = decode(read); request.is_object(); request = decode(read)) {
    try {
      std::cout << encode(answer(site, lister, saving, request)) << std::flush;
    } catch (const std::exception& error) {
      std::cout << encode({{"error", error.what()}}) << std::flush;
    }
  }
}

}  // namespace stallwatch::targets
