#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <format>

#include "base/child.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "record/job_environment.hpp"
#include "record/job_process.hpp"
#include "runs/open.hpp"
#include "tuning/trial_job.hpp"
#include "view/prediction.hpp"

namespace stallwatch::cli {
namespace {

bool succeeds(const std::vector<std::string>& command) {
  const InheritedSignals signals;
  const int pid = spawn_job(command, current_environment(), signals);
  signals.restore();
  int status = 1;
  waitpid(pid, &status, 0);
  return status == 0;
}

// The launcher hands its standard streams to the job, and the demo's later parts need them too.
int in_a_child(const std::function<int()>& part) {
  const int pid = fork();
  if (pid < 0) throw system_failure("cannot start a process");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    const int status = exit_status_of(part);
    std::fflush(nullptr);
    _exit(status);
  }
  int status = 1;
  waitpid(pid, &status, 0);
  return shell_status(status);
}

// Applies the best predicted change that the script has an option for, and compares the result with the prediction.
int check_prediction(RunOptions options) {
  const Report report = open_report(find_run(runs_home(), ""));
  std::vector<Prediction> gains = report.what_if;
  for (const Fix& each : report.fixes) gains.push_back(each.prediction);
  std::ranges::stable_sort(gains, std::greater{}, &Prediction::speedup);
  const auto fix =
      std::ranges::find_if(gains, [](const Prediction& each) { return each.is_only(replay::ChangeKind::replicas); });
  if (fix == gains.end()) {
    tell("more threads are not predicted to help on this machine, so the demo skips its second run");
    return 0;
  }
  const std::string change = fix->changes[0].text();
  std::fputs("\n", stderr);
  tell(std::format("predicted for {}: {}", change, describe_gain(fix->gain.value_or(Gain{}))));
  tell("running again with that change");
  options.command.insert(options.command.end(),
                         {"--replicas", change.substr(0, change.find('.')) + change.substr(change.find('='))});
  options.name = report.run.name + "-fixed";
  options.quiet = true;
  if (const int status = run(options); status != 0) return status;
  print_comparison({.before = report.run.name, .after = find_run(runs_home(), "").name, .changes = {change}}, stderr);
  return 0;
}

}  // namespace

int demo(RunOptions options) {
  const std::string python = own_python();
  if (!succeeds({python, "-c",
                 "from importlib.util import find_spec\n"
                 "raise SystemExit(not all(map(find_spec, ['onnxruntime', 'tokenizers', 'huggingface_hub'])))"})) {
    throw Error("the demo needs ONNX Runtime and a tokenizer. Install them with: pip install 'stallwatch[demo]'");
  }
  // A run with a deliberate bottleneck (--slow) stays the latest run, so that the user can inspect it.
  const bool is_planted =
      std::ranges::any_of(options.command, [](const std::string& word) { return word.starts_with("--slow"); });
  const bool runs_twice = !is_planted && !options.quiet && !options.trial;
  if (runs_twice) options.command.insert(options.command.begin(), {"--model-threads", "1"});
  options.command.insert(options.command.begin(), {python, package_folder() / "examples" / "embed.py"});
  if (!runs_twice) return run(options);
  const std::size_t runs_before = list_runs(runs_home()).size();
  const int status = in_a_child([&] { return run(options); });
  const bool is_recorded = status == 0 && list_runs(runs_home()).size() > runs_before;
  if (!is_recorded) return status;
  const std::filesystem::path tuned = find_run(runs_home(), "").folder() / "stallwatch-tuned.toml";
  if (const int second = in_a_child([&] { return check_prediction(options); }); second != 0) return second;
  std::fputs("\n", stderr);
  tell("`stallwatch tune` finds and measures a fix by itself, with no option in the script");
  // The demo's stdout is the script's alone.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    return tune({.job = {.command = options.command, .price = options.price}, .budget = "2m", .output = tuned});
  } catch (const tuning::TooFewSteps& error) {
    tell(error.what());  // A few paragraphs give it too few steps, which is no failure of the demo.
    return 0;
  }
}

}  // namespace stallwatch::cli
