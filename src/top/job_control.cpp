#include "top/job_control.hpp"

#include <format>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/remote.hpp"
#include "runs/secrets.hpp"
#include "runs/settings.hpp"
#include "runs/stop_request.hpp"

namespace stallwatch::top {
namespace {

using dashboard::Action;

Job job_of(const RunLocation& run) {
  const RunStart start = start_of(run);
  if (start.folder.empty()) throw Error(run.name + " was not started by `stallwatch run`, so it cannot be rerun");
  if (run.summaries.size() > 1 && !read_machine(run.folder()))
    throw Error(run.name + " ran on several hosts, so it cannot be rerun from here");
  if (has_masks(start.command) || has_masks(start.options))
    throw Error(run.name + " had a secret in its command, which was not stored; rerun it from a shell");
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

// For a remote job, the question names the machine and its price. The command comes last, since it may be truncated.
std::string make_question(const std::string& stallwatch, const Job& job) {
  const std::string command = quote_for_shell(mask_secrets(job.command, {}));
  if (std::ranges::none_of(job.options, [](const std::string& word) { return word.starts_with("--on="); }))
    return std::format("Start {} in {}?", command, job.folder.string());
  return std::format("{} Start {}?", call_run(stallwatch, job, "--dry-run"), command);
}

}  // namespace

void JobControl::ask(Action action) {
  dashboard::Controls& controls = updater_.state.controls;
  if (action != Action::start_job && controls.selected.empty()) return;
  if (action == Action::stop) {
    const RunLocation run = updater_.list.at(controls.selected);
    check_can_stop(run);
    const bool is_a_job = start_of(run).source == Source::run;
    controls.question =
        std::format("Stop {}? {}", run.name,
                    is_a_job ? "Its job will be terminated." : "Recording stops, and the job keeps running.");
    if (const auto machine = read_machine(run.folder()); machine && machine->is_rented())
      controls.question += " Its results will be fetched, and its pod deleted.";
    on_confirm_ = [this, run, &controls] {
      ask_to_stop(run_in(run.folder()).value_or(run));
      run_program({command_, "restart-supervisors"});
      controls.notice = std::format("Stopping {}.", run.name);
    };
    return;
  }
  const Job job = action == Action::start_job ? find_job(std::filesystem::current_path())
                                              : job_of(updater_.list.at(controls.selected));
  controls.question = make_question(command_, job);
  on_confirm_ = [this, job, &controls] {
    const std::string name = call_run(command_, job, "--detach");
    updater_.select(name);
    controls.notice = std::format("Started. See its output with `stallwatch logs -f {}`.", name);
  };
}

void JobControl::handle(Action action) {
  try {
    if (action == Action::confirm) {
      on_confirm_();
    } else if (action != Action::nothing) {
      ask(action);
    }
  } catch (const std::exception& error) {
    updater_.state.controls.notice = error.what();
  }
}

}  // namespace stallwatch::top
