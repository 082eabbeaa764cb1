#include "top/orders.hpp"

#include <format>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/remote.hpp"
#include "runs/secrets.hpp"
#include "runs/settings.hpp"
#include "runs/stopping.hpp"

namespace stallwatch::top {
namespace {

using dashboard::Wish;

Job job_of(const RunLocation& run) {
  const RunStart start = start_of(run);
  if (start.folder.empty())
    throw Error(run.name + " was not started by `stallwatch run`, so it cannot be started again");
  if (run.summaries.size() > 1 && !read_machine(run.folder()))
    throw Error(run.name + " ran on several hosts, so it cannot be started from here");
  if (has_masks(start.command) || has_masks(start.options))
    throw Error(run.name + " had a secret in its command, which was not kept; start it by hand");
  return {.folder = start.folder, .options = start.options, .command = start.command};
}

// Returns what it printed.
std::string call_run(const std::string& stallwatch, const Job& job, const char* option) {
  std::vector<std::string> words{"/bin/sh",    "-c",       R"(cd "$1" && shift && exec "$@")",
                                 "stallwatch", job.folder, stallwatch,
                                 "run",        "--quiet",  option};
  words.insert(words.end(), job.options.begin(), job.options.end());
  words.emplace_back("--");
  words.insert(words.end(), job.command.begin(), job.command.end());
  const auto [status, output, said] = run_program(words);
  if (status != 0) throw Error(said.substr(said.starts_with("stallwatch: ") ? said.find(' ') + 1 : 0));
  return std::string(trim(output));
}

// With the machine and its price, if it is another's. The command is last, since it may be cut.
std::string ask_about(const std::string& stallwatch, const Job& job) {
  const std::string command = quote_for_shell(mask_secrets(job.command, {}));
  if (std::ranges::none_of(job.options, [](const std::string& word) { return word.starts_with("--on="); }))
    return std::format("Start {} in {}?", command, job.folder.string());
  return std::format("{} Start {}?", call_run(stallwatch, job, "--dry-run"), command);
}

}  // namespace

void Orders::ask(Wish wish) {
  dashboard::Controls& controls = board_.scene.controls;
  if (wish != Wish::start_job && controls.selected.empty()) return;
  if (wish == Wish::stop) {
    const RunLocation run = board_.list.at(controls.selected);
    check_can_stop(run);
    const bool is_a_job = start_of(run).source == Source::run;
    controls.question = std::format("Stop {}? {}", run.name,
                                    is_a_job ? "Its job will be ended." : "Only its record ends; the job goes on.");
    if (const auto machine = read_machine(run.folder()); machine && machine->is_rented())
      controls.question += " Its results will be fetched, and its pod deleted.";
    asked_about_ = [this, run, &controls] {
      ask_to_stop(run_in(run.folder()).value_or(run));
      run_program({command_, "tend"});
      controls.notice = std::format("Asked {} to stop.", run.name);
    };
    return;
  }
  const Job job =
      wish == Wish::start_job ? find_job(std::filesystem::current_path()) : job_of(board_.list.at(controls.selected));
  controls.question = ask_about(command_, job);
  asked_about_ = [this, job, &controls] {
    const std::string name = call_run(command_, job, "--detach");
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
