#include "cli/grammar.hpp"

#include "cli/completion.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "targets/agent/agent.hpp"

namespace stallwatch::cli {
namespace {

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

}  // namespace

Grammar::Grammar() {
  app.set_version_flag("--version", "stallwatch " STALLWATCH_VERSION);
  app.add_flag_callback(
      "--cmake-dir", [&] { action = print_cmake_dir; }, "Print the folder for find_package(stallwatch)");
  app.require_subcommand(0, 1);
  add_verbs_for_jobs();
  add_verbs_for_reports();
  add_verbs_for_other_sources();
  add_verbs_for_housekeeping();
  add_hidden_verbs();
}

CLI::App& Grammar::verb(const char* name, const char* help, const std::string& example, const Action& body) {
  return *app.add_subcommand(name, help)->footer("Example: stallwatch " + example)->callback([this, body] {
    action = body;
  });
}

void Grammar::add_verbs_for_jobs() {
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

  auto& top_verb = verb("top", "The live dashboard", "top", [&] { return top(topping_); });
  top_verb.add_option("RUN", topping_.runs, "List only these, with their charts overlaid");
  top_verb.add_flag("--once", topping_.once, "Print one frame");
  top_verb.add_option("--size", topping_.size, "In place of the terminal's")->type_name("COLSxROWS");

  auto& logs_verb =
      verb("logs", "Show what a detached job has printed", "logs train -f", [&] { return logs(named_, follows_); });
  logs_verb.add_option("RUN", named_, kRunHelp);
  logs_verb.add_flag("-f,--follow", follows_, "Go on until the run ends");
  const auto verb_on_a_run = [&](const char* name, const char* help, const std::string& example,
                                 const Action& body) -> CLI::App& {
    CLI::App& made = verb(name, help, example, body);
    made.add_option("RUN", named_, "A name, a unique prefix or a path")->required();
    return made;
  };
  verb_on_a_run("stop", "End a running job, fetch its results and give its machine up", "stop train", [&] {
    return stop(named_, discards_);
  }).add_flag("--discard", discards_, "Without the results that have not been fetched");
  verb_on_a_run("keep", "Lift a run's caps, and keep its machine", "keep train", [&] { return keep(named_); });
  verb_on_a_run("fetch", "Bring a remote run's results now", "fetch train", [&] {
    return fetch(named_, fetches_all_);
  }).add_flag("--all", fetches_all_, "Once it is over, all that the job wrote in its folder, whatever `results` says");
  verb_on_a_run("ssh", "A shell, or a command, in a run's folder on its machine", "ssh train -- nvidia-smi",
                [&] { return open_shell(named_, job.command); });

  verb("serve", "Give Prometheus the figures of live runs", "serve --listen 0.0.0.0:9464",
       [&] { return serve(address_); })
      .add_option("--listen", address_, "Where; 127.0.0.1:9464 if left out")
      ->type_name("ADDRESS");
}

void Grammar::add_verbs_for_reports() {
  auto& report_verb = verb("report", "Show a run's verdict, evidence and cost", "report embed --from 30s --json",
                           [&] { return report(reporting_); });
  report_verb.add_option("RUN", reporting_.run, kRunHelp);
  report_verb.add_flag("--json", reporting_.json, "Print every figure, as JSON");
  report_verb.add_flag("--full", reporting_.full, "Also the rows that do not fit a screen of 24");
  report_verb.add_option("--html", reporting_.html, "Write one page that works offline")->type_name("FILE");
  report_verb.add_option("--price", reporting_.price, "What the machine cost, in place of what `run` was told")
      ->type_name("USD_PER_HOUR");
  report_verb.add_option("--from", reporting_.from, "Leave out what came before this time into the run")
      ->type_name("T");
  report_verb.add_option("--to", reporting_.to, "Leave out what came after it")->type_name("T");

  auto& whatif_verb = verb("whatif", "Predict the speed and the cost after some changes",
                           "whatif train loader.replicas=4 gpu.speed=2 --price 4", [&] { return whatif(supposing_); });
  whatif_verb.usage("stallwatch whatif [RUN] CHANGE... [OPTIONS]");
  whatif_verb.add_option("CHANGE", supposing_.words,
                         "STAGE.speed=FACTOR, STAGE.replicas=N, 'CHANNEL.capacity=N', cores=N, gpu.speed=FACTOR, "
                         "overlap=PART,PART or without=CAUSE");
  whatif_verb.add_option("--price", supposing_.price, "What the machine would cost after the changes")
      ->type_name("USD_PER_HOUR");
  whatif_verb.add_option("--from", supposing_.from, "Leave out what came before this time into the run")
      ->type_name("T");
  whatif_verb.add_option("--to", supposing_.to, "Leave out what came after it")->type_name("T");
  whatif_verb.add_flag("--json", supposing_.json, "As JSON");

  auto& compare_verb = verb("compare", "Show what changed between two runs, and whether it is beyond noise",
                            "compare main branch --fail-if-slower 5", [&] { return compare(comparing_); });
  compare_verb.add_option("BEFORE", comparing_.before, "A run's name, unique prefix or path")->required();
  compare_verb.add_option("AFTER", comparing_.after, "The run to hold against it")->required();
  compare_verb.add_flag("--json", comparing_.json, "As JSON");
  compare_verb
      .add_option("--change", comparing_.changes, "What was changed, as whatif takes it; found by itself if left out")
      ->type_name("CHANGE")
      ->allow_extra_args(false);
  compare_verb
      .add_option("--fail-if-slower", comparing_.allowed_slowdown,
                  "Exit 1 if AFTER is slower by more than this, beyond noise")
      ->type_name("PERCENT");

  verb("stacks", "Show where each Python thread stands", "stacks embed", [&] {
    return stacks(named_);
  }).add_option("RUN", named_, kRunHelp);
}

void Grammar::add_verbs_for_other_sources() {
  auto& watch_verb = verb("watch", "Record a process that is already running", "watch 4242 --for 30s",
                          [&] { return watch(watching_); });
  watch_verb.add_option("PID", watching_.pid, "Its id; its children are recorded too")->required();
  watch_verb.add_option("--name", watching_.name, "What to call the run")->type_name("NAME");
  watch_verb.add_option("--price", watching_.price, "What this machine costs")->type_name("USD_PER_HOUR");
  watch_verb.add_option("--for", watching_.duration, "End the watch after this long; the job goes on")
      ->type_name("DURATION");
  watch_verb.add_flag("--quiet", watching_.quiet, "Print no verdict");

  auto& import_verb = verb("import", "Make a run of other tools' logs or profiles",
                           "import lightning_logs/version_0 --follow", [&] { return import_run(importing_); });
  import_verb
      .add_option("PATH", importing_.paths,
                  "A trainer_state.json, TensorBoard events, CSV, JSON lines, a log of nvidia-smi, a profile of "
                  "PyTorch or ONNX Runtime, or a folder to search")
      ->required();
  import_verb.add_option("--name", importing_.name, "What to call the run")->type_name("NAME");
  import_verb.add_flag("-f,--follow", importing_.follows, "Go on reading logs as they grow");
  import_verb.add_option("--price", importing_.price, "What the job's machine costs")->type_name("USD_PER_HOUR");
  import_verb.add_option("--total-steps", importing_.total_steps, "For the time left, if the log does not tell")
      ->type_name("N");
  import_verb.add_flag("--quiet", importing_.quiet, "Print no verdict");

  add_model_options(verb("model", "Describe an ONNX model, and where it really runs",
                         "model model.onnx --provider cuda", [&] { return describe_model(benching_.model); }),
                    benching_.model);
  add_bench_options(verb("bench", "Measure an ONNX model and find its best settings",
                         "bench model.onnx --max-latency 20ms", [&] { return bench(benching_); }),
                    benching_);
}

void Grammar::add_verbs_for_housekeeping() {
  verb("ps", "List processes with their RAM and VRAM", "ps --json", [&] {
    return list_processes(as_json_);
  }).add_flag("--json", as_json_, "As JSON");
  verb("ls", "List the runs", "ls --json", [&] { return list(as_json_); }).add_flag("--json", as_json_, "As JSON");

  auto& remove_verb = verb("rm", "Remove runs", "rm --older-than 30d", [&] { return remove(removing_); });
  remove_verb.add_option("RUN", removing_.runs, "A whole name, or a path with a slash in it");
  remove_verb.add_option("--older-than", removing_.older_than, "Those that ended longer ago, such as 12h, 30d or 2w")
      ->type_name("DURATION");
  auto* remote = remove_verb.add_flag("--remote", removing_.remote, "Also an ssh or Slurm run's folder on its machine");
  remove_verb.add_flag("--discard", removing_.discard, "Even if that holds files which have not been fetched")
      ->needs(remote);
  remove_verb.add_flag("--dry-run", removing_.dry_run, "Name them, and remove nothing");

  auto& export_verb = verb("export", "Write a run in another tool's format", "export --to perfetto -o embed.pftrace",
                           [&] { return export_run(exporting_); });
  export_verb.add_option("RUN", exporting_.run, kRunHelp);
  export_verb.add_option("--to", exporting_.format, "The format")
      ->required()
      ->transform(CLI::IsMember({"perfetto", "speedscope", "csv", "markers"}, CLI::ignore_case));
  export_verb
      .add_option("-o,--output", exporting_.output,
                  "A file, or - for stdout. By default RUN.pftrace or RUN.speedscope.json, and stdout for the rest")
      ->type_name("PATH");
  export_verb.add_flag("-f,--follow", exporting_.follows, "With markers: go on until the run ends");

  auto& demo_verb =
      verb("demo", "Record a real embedding pipeline, and check a prediction; other options go to its script",
           "demo --slow tokenizer", [&] { return demo(job); });
  add_recording_options(*demo_verb.allow_extras(), job);

  verb("doctor", "Say what can be measured here, and how to get the rest", "doctor", doctor);

  verb("completion", "Print the script that completes verbs, options and runs in a shell",
       "completion bash >> ~/.bashrc", [&] { return print_completion_script(shell_); })
      .add_option("SHELL", shell_, "The shell")
      ->required()
      ->transform(CLI::IsMember({"bash", "zsh", "fish"}, CLI::ignore_case));
}

void Grammar::add_hidden_verbs() {
  verb("attend", "Serve stallwatch.record() in the parent process", "attend", serve_parent).group("");

  auto& agent_verb = verb("agent", "Serve a steward on another machine", "agent FOLDER", [&] {
    (saves_ ? targets::save_for_watchdog : targets::serve_steward)(folder_);
    return 0;
  });
  agent_verb.group("")->add_option("FOLDER", folder_)->required();
  agent_verb.add_flag("--save", saves_, "Only copy what the job wrote off a pod's volume onto it");
  verb("tend", "Start the stewards that are missing", "tend", [] { return 0; }).group("");
}

}  // namespace stallwatch::cli
