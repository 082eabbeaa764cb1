// The grammar of the command line.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <format>
#include <functional>
#include <iostream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/completion.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "cli/remote.hpp"
#include "cli/verbs.hpp"
#include "targets/agent/agent.hpp"

namespace stallwatch::cli {
namespace {

using Action = std::function<int()>;

constexpr const char* kRunHelp = "A name, a unique prefix or a path; the latest run if left out";

void add_recording_options(CLI::App& verb, RunOptions& options) {
  verb.add_option("--name", options.name, "What to call the run")->type_name("NAME");
  verb.add_option("--price", options.price, "What this machine costs")->type_name("USD_PER_HOUR");
  verb.add_option("--for", options.trial, "A trial: end the job after this long, give the verdict, exit 0")
      ->type_name("DURATION");
  verb.add_option("--without", options.without, "Switch off one hook, such as torch or queue; all hooks; or stacks")
      ->type_name("PART,...")
      ->allow_extra_args(false);
  verb.add_flag("--kernels", options.kernels, "Also trace the GPU's kernels, in short windows");
  verb.add_flag("--quiet", options.quiet, "Print nothing of our own");
}

void add_guard_options(CLI::App& verb, RunOptions& options) {
  verb.add_option("--max-cost", options.max_cost, "End the job by this cost, and exit 124")->type_name("USD");
  verb.add_option("--max-time", options.max_time, "End the job after this long")->type_name("DURATION");
  verb.add_option("--stop-if", options.stop_if, "End it on hang=DURATION, nan or idle-gpu=DURATION")
      ->type_name("RULE")
      ->allow_extra_args(false);
  verb.add_option("--alert-if", options.alert_if, "Only tell of it")->type_name("RULE")->allow_extra_args(false);
  verb.add_option("--checkpoint-signal", options.checkpoint_signal, "Sent ahead of a cap, such as USR1")
      ->type_name("SIGNAL");
  verb.add_option("--notify", options.notify,
                  "A command or webhook to tell; STALLWATCH_NOTIFY keeps a token out of sight")
      ->type_name("WHOM");
  verb.add_option("--end-by", options.end_by)->group("");
  verb.add_flag("--no-verdict", options.no_verdict)->group("");
}

void add_target_options(CLI::App& verb, RunOptions& options) {
  verb.add_option("--on", options.on, "Run on this target of stallwatch.toml")->type_name("TARGET");
  verb.add_option("--gpus", options.gpus, "Of a pod, or of each node")->type_name("N");
  verb.add_option("--env", options.env, "Set a variable for the job")->type_name("NAME=VALUE")->allow_extra_args(false);
  verb.add_option("--secret", options.secrets, "Pass on a variable from here, unseen")
      ->type_name("NAME")
      ->allow_extra_args(false);
  verb.add_flag("--keep", options.keep, "Keep the pod, with no time limit, once the job has started");
  verb.add_flag("--dry-run", options.dry_run, "Show the plan and the price, and do nothing");
}

void add_model_options(CLI::App& verb, ModelVerbOptions& options) {
  verb.add_option("PATH", options.path, "An .onnx or .onnx.gz file")->required();
  verb.add_option("--provider", options.providers, "Such as cpu, cuda, tensorrt or openvino; auto if left out")
      ->type_name("NAME,...");
  verb.add_option("--option", options.provider_options, "An option of the first provider")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  verb.add_option("--size", options.sizes, "The size of a symbolic dimension")
      ->type_name("NAME=N")
      ->allow_extra_args(false);
  verb.add_option("--threads", options.threads, "Of each session")->type_name("N");
  verb.add_flag("--json", options.json, "As JSON");
}

void add_bench_options(CLI::App& verb, BenchOptions& options) {
  add_model_options(verb, options.model);
  verb.add_option("--batch", options.batch, "Try only this batch size")->type_name("N");
  verb.add_option("--sessions", options.sessions, "Try only this many sessions at once")->type_name("N");
  verb.add_option("--max-latency", options.max_latency, "Give the best setting whose p99 is under this")
      ->type_name("DURATION");
  verb.add_option("--rate", options.rate, "Send this many requests a second, whether or not it keeps up")
      ->type_name("N");
  verb.add_option("--price", options.price, "What this machine costs")->type_name("USD_PER_HOUR");
  verb.add_option("--name", options.name, "What to call the run")->type_name("NAME");
  verb.add_flag("--grid", options.grid, "Measure every setting, which takes far longer");
}

int print_cmake_dir() {
  print_data((package_folder() / "cmake").string() + '\n');
  return 0;
}

int dispatch(std::vector<std::string> words) {
  CLI::App app("Tells what holds a machine-learning job back, with no change to its code.", "stallwatch");
  Action action;
  const auto verb = [&](const char* name, const char* help, const std::string& example,
                        const Action& body) -> CLI::App& {
    return *app.add_subcommand(name, help)->footer("Example: stallwatch " + example)->callback([&action, body] {
      action = body;
    });
  };
  app.set_version_flag("--version", "stallwatch " STALLWATCH_VERSION);
  app.add_flag_callback(
      "--cmake-dir", [&] { action = print_cmake_dir; }, "Print the folder for find_package(stallwatch)");
  app.require_subcommand(0, 1);

  RunOptions job;
  auto& run_verb = verb("run", "Run and record a job, then print the verdict", "run --price 2.49 -- python embed.py",
                        [&] { return run(job); });
  run_verb.usage("stallwatch run [OPTIONS] -- COMMAND...")->prefix_command();
  add_recording_options(run_verb, job);
  run_verb.add_option("--total-steps", job.total_steps, "For the time left, if the job does not tell")->type_name("N");
  run_verb
      .add_option("--join", job.join, "Add this host to the run of that id; found by itself under torchrun and Slurm")
      ->type_name("ID");

  run_verb.add_flag("-d,--detach", job.detach, "Go on in the background, and print the run's name");
  add_guard_options(run_verb, job);
  add_target_options(run_verb, job);

  TopOptions topping;
  auto& top_verb = verb("top", "The live dashboard", "top", [&] { return top(topping); });
  top_verb.add_option("RUN", topping.runs, "List only these, with their charts overlaid");
  top_verb.add_flag("--once", topping.once, "Print one frame");
  top_verb.add_option("--size", topping.size, "In place of the terminal's")->type_name("COLSxROWS");

  std::string named;
  bool follows = false;
  auto& logs_verb =
      verb("logs", "Show what a detached job has printed", "logs train -f", [&] { return logs(named, follows); });
  logs_verb.add_option("RUN", named, kRunHelp);
  logs_verb.add_flag("-f,--follow", follows, "Go on until the run ends");
  const auto verb_on_a_run = [&](const char* name, const char* help, const std::string& example,
                                 const Action& body) -> CLI::App& {
    CLI::App& made = verb(name, help, example, body);
    made.add_option("RUN", named, "A name, a unique prefix or a path")->required();
    return made;
  };
  bool discards = false;
  verb_on_a_run("stop", "End a running job, fetch its results and give its machine up", "stop train", [&] {
    return stop(named, discards);
  }).add_flag("--discard", discards, "Without the results that have not been fetched");
  verb_on_a_run("keep", "Lift a run's caps, and keep its machine", "keep train", [&] { return keep(named); });
  verb_on_a_run("fetch", "Bring a remote run's results now", "fetch train", [&] { return fetch(named); });
  verb_on_a_run("ssh", "A shell, or a command, in a run's folder on its machine", "ssh train -- nvidia-smi",
                [&] { return open_shell(named, job.command); });

  std::string address = "127.0.0.1:9464";
  verb("serve", "Give Prometheus the figures of live runs", "serve --listen 0.0.0.0:9464",
       [&] { return serve(address); })
      .add_option("--listen", address, "Where; 127.0.0.1:9464 if left out")
      ->type_name("ADDRESS");

  ReportOptions reporting;
  auto& report_verb = verb("report", "Show a run's verdict, evidence and cost", "report embed --from 30s --json",
                           [&] { return report(reporting); });
  report_verb.add_option("RUN", reporting.run, kRunHelp);
  report_verb.add_flag("--json", reporting.json, "Print every figure, as JSON");
  report_verb.add_option("--html", reporting.html, "Write one page that works offline")->type_name("FILE");
  report_verb.add_option("--from", reporting.from, "Leave out what came before this time into the run")->type_name("T");
  report_verb.add_option("--to", reporting.to, "Leave out what came after it")->type_name("T");

  WhatIfOptions supposing;
  auto& whatif_verb = verb("whatif", "Predict the speed and the cost after some changes",
                           "whatif train loader.replicas=4 gpu.speed=2 --price 4", [&] { return whatif(supposing); });
  whatif_verb.usage("stallwatch whatif [RUN] CHANGE... [OPTIONS]");
  whatif_verb.add_option("CHANGE", supposing.words,
                         "STAGE.speed=FACTOR, STAGE.replicas=N, 'CHANNEL.capacity=N', cores=N, gpu.speed=FACTOR, "
                         "overlap=PART,PART or without=CAUSE");
  whatif_verb.add_option("--price", supposing.price, "What the machine would cost after the changes")
      ->type_name("USD_PER_HOUR");
  whatif_verb.add_option("--from", supposing.from, "Leave out what came before this time into the run")->type_name("T");
  whatif_verb.add_option("--to", supposing.to, "Leave out what came after it")->type_name("T");
  whatif_verb.add_flag("--json", supposing.json, "As JSON");

  CompareOptions comparing;
  auto& compare_verb = verb("compare", "Show what changed between two runs, and whether it is beyond noise",
                            "compare main branch --fail-if-slower 5", [&] { return compare(comparing); });
  compare_verb.add_option("BEFORE", comparing.before, "A run's name, unique prefix or path")->required();
  compare_verb.add_option("AFTER", comparing.after, "The run to hold against it")->required();
  compare_verb.add_flag("--json", comparing.json, "As JSON");
  compare_verb
      .add_option("--change", comparing.changes, "What was changed, as whatif takes it; found by itself if left out")
      ->type_name("CHANGE")
      ->allow_extra_args(false);
  compare_verb
      .add_option("--fail-if-slower", comparing.allowed_slowdown,
                  "Exit 1 if AFTER is slower by more than this, beyond noise")
      ->type_name("PERCENT");

  verb("stacks", "Show where each Python thread stands", "stacks embed", [&] {
    return stacks(named);
  }).add_option("RUN", named, kRunHelp);

  WatchOptions watching;
  auto& watch_verb = verb("watch", "Record a process that is already running", "watch 4242 --for 30s",
                          [&] { return watch(watching); });
  watch_verb.add_option("PID", watching.pid, "Its id; its children are recorded too")->required();
  watch_verb.add_option("--name", watching.name, "What to call the run")->type_name("NAME");
  watch_verb.add_option("--price", watching.price, "What this machine costs")->type_name("USD_PER_HOUR");
  watch_verb.add_option("--for", watching.duration, "End the watch after this long; the job goes on")
      ->type_name("DURATION");
  watch_verb.add_flag("--quiet", watching.quiet, "Print no verdict");

  ImportOptions importing;
  auto& import_verb = verb("import", "Make a run of other tools' logs or profiles",
                           "import lightning_logs/version_0 --follow", [&] { return import_run(importing); });
  import_verb
      .add_option("PATH", importing.paths,
                  "A trainer_state.json, TensorBoard events, CSV, JSON lines, a log of nvidia-smi, a profile of "
                  "PyTorch or ONNX Runtime, or a folder to search")
      ->required();
  import_verb.add_option("--name", importing.name, "What to call the run")->type_name("NAME");
  import_verb.add_flag("-f,--follow", importing.follows, "Go on reading logs as they grow");
  import_verb.add_option("--price", importing.price, "What the job's machine costs")->type_name("USD_PER_HOUR");
  import_verb.add_option("--total-steps", importing.total_steps, "For the time left, if the log does not tell")
      ->type_name("N");
  import_verb.add_flag("--quiet", importing.quiet, "Print no verdict");

  BenchOptions benching;
  add_model_options(verb("model", "Describe an ONNX model, and where it really runs",
                         "model model.onnx --provider cuda", [&] { return describe_model(benching.model); }),
                    benching.model);
  add_bench_options(verb("bench", "Measure an ONNX model and find its best settings",
                         "bench model.onnx --max-latency 20ms", [&] { return bench(benching); }),
                    benching);

  bool as_json = false;
  verb("ps", "List processes with their RAM and VRAM", "ps --json", [&] {
    return list_processes(as_json);
  }).add_flag("--json", as_json, "As JSON");
  verb("ls", "List the runs", "ls --json", [&] { return list(as_json); }).add_flag("--json", as_json, "As JSON");

  RemoveOptions removing;
  auto& remove_verb = verb("rm", "Remove runs", "rm --older-than 30d", [&] { return remove(removing); });
  remove_verb.add_option("RUN", removing.runs, "A name, a unique prefix or a path");
  remove_verb.add_option("--older-than", removing.older_than, "Those that ended longer ago, such as 12h, 30d or 2w")
      ->type_name("DURATION");
  remove_verb.add_flag("--dry-run", removing.dry_run, "Name them, and remove nothing");

  ExportOptions exporting;
  auto& export_verb = verb("export", "Write a run in another tool's format", "export --to perfetto -o embed.pftrace",
                           [&] { return export_run(exporting); });
  export_verb.add_option("RUN", exporting.run, kRunHelp);
  export_verb.add_option("--to", exporting.format, "The format")
      ->required()
      ->transform(CLI::IsMember({"perfetto", "speedscope", "csv", "markers"}, CLI::ignore_case));
  export_verb
      .add_option("-o,--output", exporting.output,
                  "If left out RUN.pftrace, RUN.speedscope.json, or for csv and markers stdout, as - is")
      ->type_name("PATH");
  export_verb.add_flag("-f,--follow", exporting.follows, "With markers: go on until the run ends");

  auto& demo_verb =
      verb("demo", "Record a real embedding pipeline, and check a prediction; other options go to its script",
           "demo --slow tokenizer", [&] { return demo(job); });
  add_recording_options(*demo_verb.allow_extras(), job);

  verb("doctor", "Say what can be measured here, and how to get the rest", "doctor", doctor);

  verb("completion", "Print the script that completes verbs, options and runs in a shell",
       "completion bash >> ~/.bashrc", [&] { return print_completion_script(named); })
      .add_option("SHELL", named, "The shell")
      ->required()
      ->transform(CLI::IsMember({"bash", "zsh", "fish"}, CLI::ignore_case));

  verb("attend", "Serve stallwatch.record() in the parent process", "attend", serve_parent).group("");

  verb("agent", "Serve a steward on another machine", "agent FOLDER",
       [&] {
         targets::serve_steward(named);
         return 0;
       })
      .group("")
      ->add_option("FOLDER", named)
      ->required();
  verb("tend", "Start the stewards that are missing", "tend", [] { return 0; }).group("");

  if (!words.empty() && words[0] == "complete") return print_completions(app, {words.begin() + 1, words.end()});

  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  if (!words.empty() && !words[0].starts_with('-') && app.get_subcommand_no_throw(words[0]) == nullptr)
    throw bad_input(std::format("'{}' is no verb; to record a job type `stallwatch run -- COMMAND`. The verbs are {}",
                                words[0], join(verbs_of(app), ", ")));

  // What follows `--` is the job's, and the parser never sees it.
  std::vector<std::string> after_dashes;
  if (const auto dashes = std::ranges::find(words, "--");
      dashes != words.end() && (words[0] == "run" || words[0] == "demo" || words[0] == "ssh")) {
    after_dashes.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::Success& asked_for_help) {
    return app.exit(asked_for_help);
  } catch (const CLI::ParseError& error) {
    throw bad_input(std::string(error.what()) + "; see stallwatch --help");
  }
  job.command = run_verb.parsed() ? run_verb.remaining() : demo_verb.remaining();
  if (run_verb.parsed() && !job.command.empty()) {
    if (job.command.front().starts_with('-'))
      throw bad_input("run has no option " + job.command.front() + "; see stallwatch run --help");
    if (!after_dashes.empty()) job.command.emplace_back("--");
  }
  job.command.insert(job.command.end(), after_dashes.begin(), after_dashes.end());
  for (const char* name : {"ls", "top", "report", "logs", "serve", "tend"}) {
    if (app.got_subcommand(name)) revive_stewards();
  }
  if (action) return action();
  std::cerr << app.help();
  return 2;
}

}  // namespace
}  // namespace stallwatch::cli

int main(int argc, char** argv) {
  return stallwatch::exit_status_of([&] { return stallwatch::cli::dispatch({argv + 1, argv + argc}); });
}
