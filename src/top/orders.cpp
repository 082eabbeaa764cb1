#include "top/orders.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <format>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/command_line.hpp"
#include "runs/settings.hpp"
#include "runs/stopping.hpp"
#include "store/run_reader.hpp"

namespace stallwatch::top {
namespace {

using dashboard::Wish;

Job job_of(const RunLocation& run) {
  const RunStart start = read_start(run.summaries.front()).value_or(RunStart{});
  if (start.folder.empty())
    throw Error(run.name + " was not started by `stallwatch run`, so it cannot be started again");
  if (run.summaries.size() > 1) throw Error(run.name + " ran on several hosts, so it cannot be started from here");
  if (has_masks(start.command))
    throw Error(run.name + " had a secret in its command, which was not kept; start it by hand");
  return {.folder = start.folder, .options = start.options, .command = start.command};
}

// Returns the run's name.
std::string start(const std::string& stallwatch, const Job& job) {
  std::vector<std::string> words{"/bin/sh",    "-c",       R"(cd "$1" && shift && exec "$@")",
                                 "stallwatch", job.folder, stallwatch,
                                 "run",        "--detach", "--quiet"};
  words.insert(words.end(), job.options.begin(), job.options.end());
  words.emplace_back("--");
  words.insert(words.end(), job.command.begin(), job.command.end());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const Descriptor answer(memfd_create("answer", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);

  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, answer.get(), stream);
  pid_t pid = 0;
  const int code = posix_spawn(&pid, arguments.front(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw system_failure("cannot start it in " + job.folder.string(), code);
  int status = 0;
  waitpid(pid, &status, 0);
  const std::string said(trim(answer.read_at(0, 4096)));
  if (status != 0) throw Error(said.substr(said.starts_with("stallwatch: ") ? said.find(' ') + 1 : 0));
  return said;
}

}  // namespace

void Orders::ask(Wish wish) {
  dashboard::Controls& controls = board_.scene.controls;
  if (wish != Wish::start_job && controls.selected.empty()) return;
  if (wish == Wish::stop) {
    const RunLocation run = board_.list.at(controls.selected);
    check_can_stop(run);
    const bool is_a_job = read_start(run.summaries.front()).value_or(RunStart{}).source == Source::run;
    controls.question = std::format("Stop {}? {}", run.name,
                                    is_a_job ? "Its job will be ended." : "Only its record ends; the job goes on.");
    asked_about_ = [run, &controls] {
      ask_to_stop(run_in(run.summaries.front().parent_path()).value_or(run));
      controls.notice = std::format("Asked {} to stop.", run.name);
    };
    return;
  }
  const Job job =
      wish == Wish::start_job ? find_job(std::filesystem::current_path()) : job_of(board_.list.at(controls.selected));
  controls.question =
      std::format("Start {} in {}?", quote_for_shell(mask_secrets(job.command, {})), job.folder.string());
  asked_about_ = [this, job, &controls] {
    const std::string name = start(command_, job);
    board_.select(name);
    controls.notice = std::format("Started it. `stallwatch logs -f {}` shows what it prints.", name);
  };
}

void Orders::serve(Wish wish) {
  try {
    if (wish == Wish::confirm) {
      asked_about_();
    } else if (wish != Wish::nothing) {
      ask(wish);
    }
  } catch (const std::exception& error) {
    board_.scene.controls.notice = error.what();
  }
}

}  // namespace stallwatch::top
