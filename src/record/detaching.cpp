#include "record/detaching.hpp"

#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "record/helper_process.hpp"
#include "runs/secrets.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"
#include "store/summary_writer.hpp"

namespace stallwatch {
namespace {

struct LaunchResult {
  int status = 0;
  std::array<char, 1024> text{};  // The run's name, or the error message.
};

LaunchResult launch_result(int status, std::string_view text) {
  LaunchResult answer{.status = status};
  text.copy(answer.text.data(), answer.text.size() - 1);
  return answer;
}

// Stores the last lines of output as the error of a job that failed without a Python exception.
void store_last_output(const std::filesystem::path& summary, Secrets secrets) {
  constexpr std::size_t kMostBytes = 400;
  constexpr std::size_t kMostLines = 2;
  const Run run = read_run(summary);
  const bool has_failed = run.ending && run.ending->exit_code != 0 && run.ending->stop_reason.empty();
  if (!has_failed || std::ranges::contains(run.notes, NoteKind::error, &Note::kind)) return;
  const std::size_t size = std::filesystem::file_size(output_path(summary));
  const std::string end = open_to_read(output_path(summary)).read_at(size - std::min(size, kMostBytes), kMostBytes);
  const auto lines = split(end, "\r\n");
  // Skip the first line, which may be cut so that a secret in it is not recognized.
  const std::size_t kept = std::min(lines.size() - (size > kMostBytes && !lines.empty() ? 1 : 0), kMostLines);
  if (kept == 0) return;
  const std::string words =
      "its last output: " + join({lines.end() - static_cast<std::ptrdiff_t>(kept), lines.end()}, " ");
  SummaryWriter(summary).write(std::vector{
      Note{.time_ns = run.ending->wall_ns, .kind = NoteKind::error, .text = valid_utf8(secrets.mask_message(words))}});
}

int launch_alone(Launch job, const IpcSocket& caller) {
  setsid();
  // Python would otherwise buffer its output, now that it goes to a file.
  setenv("PYTHONUNBUFFERED", "1", 0);
  std::filesystem::path own_summary;
  job.is_detached = true;
  job.conclude = [&, conclude = job.conclude](const std::filesystem::path& folder) {
    store_last_output(own_summary, job.secrets);
    conclude(folder);
  };
  job.after_start = [&](const std::filesystem::path& summary) {
    own_summary = summary;
    caller.send(launch_result(0, summary.parent_path().filename().native()));
  };
  try {
    const int null = open("/dev/null", O_RDWR);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
    close_descriptors_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, caller.descriptor()});
    return launch(job);
  } catch (const Error& error) {
    caller.send(launch_result(error.exit_status(), error.what()));
    return error.exit_status();
  }
}

}  // namespace

std::string launch_detached(Launch job) {
  HelperProcess launcher("stallwatch", [&](const IpcSocket& caller) { return launch_alone(std::move(job), caller); });
  while (!launcher.ipc().wait(-1)) {
  }
  const LaunchResult answer =
      launcher.ipc().receive<LaunchResult>().value_or(launch_result(1, "the job's launcher died"));
  if (answer.status != 0) throw Error(answer.text.data(), answer.status);
  launcher.detach();
  return answer.text.data();
}

}  // namespace stallwatch
