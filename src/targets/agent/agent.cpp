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

Json pull(const RemoteLayout& layout, const Json& request) {
  constexpr std::size_t kOfEachFile = 512 << 10;
  std::size_t room = std::size_t{16} << 20;
  std::map<std::string, fs::path> files;
  std::error_code is_missing;
  for (const auto& entry : fs::directory_iterator(layout.record(), is_missing)) {
    const fs::path extension = entry.path().extension();
    if (extension == ".summary" || extension == ".trace" || (extension == ".detail" && request.at("detail")))
      files[entry.path().filename()] = entry;
  }
  Json answer{{"pieces", Json::object()}, {"gone", Json::array()}};
  const OutputPiece output =
      read_output(layout.folder / "output", request.at("offsets").value(kRemoteOutput, std::size_t{0}), kOfEachFile);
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
Json digest(const RemoteLayout& layout, const Json& request) {
  FollowedSummary summary(layout.record() / request.at("name").get<std::string>());
  summary.poll();
  while (summary.read_figures()) {
  }
  const fs::path draft = layout.folder / std::format("digest-{}", getpid());
  SummaryWriter writer(draft);
  const Descriptor file = open_to_read(draft);
  fs::remove(draft);
  writer.write(summary.run().start);
  writer.write(summary.run().notes);
  for (const Totals& interval : summary.run().intervals) writer.write(interval);
  return {{"bytes", file.read_at(0, static_cast<std::size_t>(lseek(file.get(), 0, SEEK_END)))}};
}

Json read_parts(const RemoteLayout& layout, const Json& request) {
  // Touching this file restarts the watchdog's grace period.
  futimens(Descriptor(open((layout.folder / "fetching").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)).get(), nullptr);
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
      pieces.push_back(is_gone ? Json::object()
                               : Json{{"fault", system_failure("cannot read the remote file").what()}});
    }
  }
  return {{"pieces", pieces}};
}

// The copy continues between requests, because it may take longer than the supervisor waits for a reply.
Json continue_saving(const RemoteLayout& layout, std::future<void>& saving) {
  if (!saving.valid()) saving = std::async(std::launch::async, save_to_volume, layout);
  if (saving.wait_for(std::chrono::milliseconds(500)) != std::future_status::ready) return {{"is_saving", true}};
  try {
    saving.get();
    return Json::object();
  } catch (const std::runtime_error& error) {
    return {{"failure", error.what()}};
  }
}

Json poll(const RemoteLayout& layout) {
  Json job = poll_job(layout);
  job["folder"] = layout.folder;
  return job;
}

Json answer(const RemoteLayout& layout, Lister& lister, std::future<void>& saving, const Json& request) {
  const std::string operation = request.at("do");
  if (operation == "start") start_job(layout, request);
  if (operation == "mark")
    replace_file(layout.folder / request.at("name").get<std::string>(), request.value("text", ""));

  if (operation == "look") return poll(layout);
  if (operation == "pull") return pull(layout, request);
  if (operation == "digest") return digest(layout, request);
  if (operation == "list") return lister.list(layout, request);
  if (operation == "list_more") return lister.next_page();
  if (operation == "save") return continue_saving(layout, saving);
  return operation == "read" ? read_parts(layout, request) : Json::object();
}

}  // namespace

void save_for_watchdog(const fs::path& folder) { save_to_volume({.folder = fs::canonical(folder)}); }

void serve_supervisor(const fs::path& folder) {
  // A dropped connection must not interrupt a job's start halfway.
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  const RemoteLayout layout{.folder = fs::canonical(folder)};
  fs::current_path(layout.work());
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
      std::cout << encode(answer(layout, lister, saving, request)) << std::flush;
    } catch (const std::exception& error) {
      std::cout << encode({{"error", error.what()}}) << std::flush;
    }
  }
}

}  // namespace stallwatch::targets
