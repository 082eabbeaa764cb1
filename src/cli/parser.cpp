#include "cli/parser.hpp"

#include "cli/completion.hpp"
#include "cli/installation.hpp"
#include "cli/output.hpp"
#include "targets/agent/agent.hpp"

namespace stallwatch::cli {
namespace {

constexpr const char* kRunHelp = "A run's name, unique prefix or path (default: the latest run)";
constexpr const char* kJsonHelp = "Print JSON";
constexpr const char* kQuietHelp = "Do not print the report at the end";
constexpr int kHelpColumn = 30;
constexpr int kHelpTextWidth = 70;

void add_name_option(CLI::App& command, std::optional<std::string>& name) {
  command.add_option("--name", name, "Name the run")->type_name("NAME");
}

void add_price_option(CLI::App& command, std::optional<std::string>& price,
                      const char* help = "The machine's hourly price, used to report costs") {
  command.add_option("--price", price, help)->type_name("USD_PER_HOUR");
}

void add_range_options(CLI::App& command, std::optional<std::string>& from, std::optional<std::string>& to) {
  command.add_option("--from", from, "Ignore everything before this time into the run, such as 30s")->type_name("TIME");
  command.add_option("--to", to, "Ignore everything after this time into the run")->type_name("TIME");
}

void add_total_steps_option(CLI::App& command, std::optional<std::string>& steps) {
  command.add_option("--total-steps", steps, "The number of training steps, for the ETA (default: detected)")
      ->type_name("N");
}

// Each use of the option takes one value, so that it does not swallow the arguments after it.
void add_repeatable(CLI::App& command, const char* name, std::vector<std::string>& values, const char* type,
                    const char* help) {
  command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

void add_recording_options(CLI::App& command, RunOptions& options) {
  add_name_option(command, options.name);
  add_price_option(command, options.price);
  command.add_option("--for", options.trial, "Stop the job after this long, print the report and exit with 0")
      ->type_name("DURATION");
  command.add_flag("--profile", options.profile, "Also profile a few warm PyTorch steps, by module and operator");
  command.add_flag("--kernels", options.kernels, "Also trace GPU kernels, in short windows");
  add_repeatable(command, "--without", options.without, "PART,...",
                 "Disable a hook (such as torch or queue), all hooks (hooks) or stack sampling (stacks)");
  command.add_flag("--quiet", options.quiet, "Print only the job's own output");
}

void add_setting_options(CLI::App& command, RunOptions& options) {
  command.option_defaults()->group("Make the job faster, with no change to its code");
  command.add_option("--apply", options.apply, "Apply the settings in a file that `stallwatch tune` wrote")
      ->type_name("FILE");
  command.add_flag("--allow-precision", options.allows_precision, "Also apply the file's lower precision");
  add_repeatable(command, "--set", options.set, "SETTING=VALUE", "Apply one setting, such as num_workers=4");
}

void add_tune_options(CLI::App& command, TuneOptions& options) {
  command.add_option("--budget", options.budget, "Take at most this long (default: 10m)")->type_name("DURATION");
  add_repeatable(command, "--only", options.only, "SETTING,...",
                 "Try only these settings, such as num_workers,compile");
  add_repeatable(command, "--skip", options.skip, "SETTING,...", "Do not try these settings");
  command.add_option("-o,--output", options.output, "The file to write (default: stallwatch-tuned.toml)")
      ->type_name("FILE");
  command.add_flag("--json", options.json, kJsonHelp);
  command.add_option("--json-to", options.json_file)->group("");
}

void add_guard_options(CLI::App& command, RunOptions& options) {
  command.option_defaults()->group("Stop a job that hangs, diverges or costs too much (exit status 124)");
  command.add_option("--max-cost", options.max_cost, "Stop the job at this cost")->type_name("USD");
  command.add_option("--max-time", options.max_time, "Stop the job after this long")->type_name("DURATION");
  add_repeatable(command, "--stop-if", options.stop_if, "RULE",
                 "Stop the job on hang=DURATION, nan or idle-gpu=DURATION");
  add_repeatable(command, "--alert-if", options.alert_if, "RULE", "Alert on such a rule, and keep the job running");
  command
      .add_option("--checkpoint-signal", options.checkpoint_signal,
                  "Send the job this signal, such as USR1, shortly before a time or cost limit")
      ->type_name("SIGNAL");
  command
      .add_option("--notify", options.notify,
                  "Send alerts to this webhook or shell command. If it holds a token, set STALLWATCH_NOTIFY instead")
      ->type_name("URL|COMMAND");
  command.add_option("--end-by", options.end_by)->group("");
  command.add_flag("--no-verdict", options.no_verdict)->group("");
}

void add_target_options(CLI::App& command, RunOptions& options) {
  command.option_defaults()->group("Run on another machine (ssh, Slurm or RunPod)");
  command.add_option("--on", options.on, "Run on this target from stallwatch.toml")->type_name("TARGET");
  command.add_option("--gpus", options.gpus, "The number of GPUs in the pod, or on each Slurm node")->type_name("N");
  add_repeatable(command, "--env", options.env, "NAME=VALUE", "Set an environment variable for the job");
  add_repeatable(command, "--secret", options.secrets, "NAME",
                 "Pass a local environment variable to the job, and mask its value");
  command.add_flag("--dry-run", options.dry_run, "Print the plan and the price, and start nothing");
}

void add_model_options(CLI::App& command, ModelCommandOptions& options) {
  command.add_option("PATH", options.path, "An .onnx or .onnx.gz file")->required();
  command
      .add_option("--provider", options.providers,
                  "Execution providers, such as cpu, cuda, tensorrt or openvino (default: auto)")
      ->type_name("NAME,...");
  add_repeatable(command, "--option", options.provider_options, "KEY=VALUE", "Set an option of the first provider");
  add_repeatable(command, "--size", options.sizes, "NAME=N", "Set the size of a symbolic dimension");
  command.add_option("--threads", options.threads, "The number of threads in each session")->type_name("N");
  command.add_flag("--json", options.json, kJsonHelp);
}

void add_bench_options(CLI::App& command, BenchOptions& options) {
  add_model_options(command, options.model);
  command.add_option("--batch", options.batch, "Try only this batch size")->type_name("N");
  command.add_option("--sessions", options.sessions, "Try only this many concurrent sessions")->type_name("N");
  command.add_option("--max-latency", options.max_latency, "Find the best settings whose p99 latency is under this")
      ->type_name("DURATION");
  command.add_option("--rate", options.rate, "Send this many requests a second, whether or not the model keeps up")
      ->type_name("N");
  add_price_option(command, options.price);
  add_name_option(command, options.name);
  command.add_flag("--grid", options.grid, "Measure every combination of settings, which takes much longer");
}

int print_cmake_dir() {
  print_data((package_folder() / "cmake").string() + '\n');
  return 0;
}

}  // namespace

Parser::Parser() {
  app.usage("stallwatch COMMAND [OPTIONS]");
  app.footer("Start with: stallwatch run -- python train.py\nFor a command's options: stallwatch COMMAND --help");
  app.get_formatter()->column_width(kHelpColumn);
  app.get_formatter()->right_column_width(kHelpTextWidth);
  app.get_formatter()->footer_paragraph_width(kHelpColumn + kHelpTextWidth);
  app.get_formatter()->description_paragraph_width(kHelpColumn + kHelpTextWidth);
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", "stallwatch " STALLWATCH_VERSION, "Print the version");
  app.add_flag_callback(
      "--cmake-dir", [&] { action = print_cmake_dir; }, "Print the folder for find_package(stallwatch)");
  app.require_subcommand(0, 1);
  add_diagnosis_commands();
  add_monitoring_commands();
  add_remote_commands();
  add_source_commands();
  add_run_management_commands();
  add_setup_commands();
  add_hidden_commands();
}

CLI::App& Parser::command(const char* name, const char* help, const std::string& example, const Action& body) {
  return *app.add_subcommand(name, help)
              ->group(heading_)
              ->usage("")
              ->footer("Example: stallwatch " + example)
              ->callback([this, body] { action = body; });
}

CLI::App& Parser::command_on_run(const char* name, const char* help, const std::string& example, const Action& body) {
  CLI::App& added = command(name, help, example, body);
  added.add_option("RUN", run_name_, "A run's name, unique prefix or path")->required();
  return added;
}

void Parser::add_diagnosis_commands() {
  heading_ = "Find and fix a bottleneck";
  auto& run_command = command("run", "Run a job, record it, and report what slows it down",
                              "run --for 1m -- python train.py", [&] { return run(job); });
  run_command.usage("stallwatch run [OPTIONS] -- COMMAND...")->prefix_command();
  add_recording_options(run_command, job);
  run_command.add_flag("-d,--detach", job.detach, "Run in the background, and print the run's name");
  add_total_steps_option(run_command, job.total_steps);
  run_command
      .add_option("--join", job.join, "Add this host to the run with this id (automatic under torchrun and Slurm)")
      ->type_name("ID");
  add_setting_options(run_command, job);
  add_guard_options(run_command, job);
  add_target_options(run_command, job);
  run_command.add_flag("--keep", job.keep, "Keep the pod, with no time limit, once the job has started");

  auto& report_command = command("report", "Show a run's bottleneck, the evidence and the fixes",
                                 "report train --from 30s --full", [&] { return report(report_); });
  report_command.add_option("RUN", report_.run, kRunHelp);
  report_command.add_flag("--full", report_.full, "Show every row, not only those that fit in 24 lines");
  report_command.add_flag("--json", report_.json, "Print every figure as JSON");
  report_command.add_option("--html", report_.html, "Write a self-contained HTML page")->type_name("FILE");
  add_price_option(report_command, report_.price, "The machine's hourly price (default: the one given to `run`)");
  add_range_options(report_command, report_.from, report_.to);

  auto& tune_command = command("tune", "Try fixes on a job, measure them, and write the winners to a file",
                               "tune --budget 5m -- python train.py", [&] {
                                 tune_.job = job;
                                 return tune(tune_);
                               });
  tune_command.usage("stallwatch tune [OPTIONS] -- COMMAND...")->prefix_command();
  add_tune_options(tune_command, tune_);
  add_price_option(tune_command, job.price, "The machine's hourly price, used to report savings");
  add_target_options(tune_command, job);
  tune_command.add_option("--max-cost", job.max_cost, "Stop the remote machine at this cost")->type_name("USD");

  auto& profile_command = command("profile", "Profile a few steps of a running job, by module and operator",
                                  "profile train", [&] { return profile(profile_); });
  profile_command.add_option("RUN", profile_.run, kRunHelp);
  profile_command.add_flag("--json", profile_.json, "Print the whole report as JSON");

  auto& whatif_command = command("whatif", "Predict a run's speed and cost after a change",
                                 "whatif train num_workers=4 gpu.speed=2 --price 4", [&] { return whatif(whatif_); });
  whatif_command.usage("stallwatch whatif [RUN] CHANGE... [OPTIONS]");
  whatif_command.add_option("CHANGE", whatif_.words,
                            "num_workers=N, cuda_graphs=on, precision=bf16, batch_size=N, cores=N, gpu.speed=FACTOR, "
                            "STAGE.speed=FACTOR, STAGE.replicas=N, "
                            "'CHANNEL.capacity=N', overlap=PART,PART or without=CAUSE");
  add_price_option(whatif_command, whatif_.price, "The machine's hourly price after the change");
  add_range_options(whatif_command, whatif_.from, whatif_.to);
  whatif_command.add_flag("--json", whatif_.json, kJsonHelp);

  auto& compare_command = command("compare", "Compare two runs, and say whether the difference is beyond noise",
                                  "compare main branch --fail-if-slower 5", [&] { return compare(compare_); });
  compare_command.add_option("BEFORE", compare_.before, "The baseline run's name, unique prefix or path")->required();
  compare_command.add_option("AFTER", compare_.after, "The run to compare with the baseline")->required();
  compare_command
      .add_option("--fail-if-slower", compare_.allowed_slowdown,
                  "Exit with 1 if AFTER is slower by more than this, beyond noise")
      ->type_name("PERCENT");
  add_repeatable(compare_command, "--change", compare_.changes, "CHANGE",
                 "What you changed, in whatif's syntax, to check its prediction");
  compare_command.add_flag("--json", compare_.json, kJsonHelp);
}

void Parser::add_monitoring_commands() {
  heading_ = "Monitor running jobs";
  auto& top_command = command("top", "Open the live dashboard", "top", [&] { return top(top_); });
  top_command.add_option("RUN", top_.runs, "Show only these runs, with their charts overlaid");
  top_command.add_flag("--once", top_.once, "Print one frame and exit");
  top_command.add_option("--size", top_.size, "The frame's size (default: the terminal's)")->type_name("COLSxROWS");

  auto& logs_command = command("logs", "Print the output of a detached or remote job", "logs train -f",
                               [&] { return logs(run_name_, follow_); });
  logs_command.add_option("RUN", run_name_, kRunHelp);
  logs_command.add_flag("-f,--follow", follow_, "Keep printing until the run ends");

  command("stacks", "Print the stack of every Python thread", "stacks train", [&] {
    return stacks(run_name_);
  }).add_option("RUN", run_name_, kRunHelp);

  command_on_run("stop", "Stop a job; if it is remote, fetch its results and release its machine", "stop train", [&] {
    return stop(run_name_, discard_);
  }).add_flag("--discard", discard_, "Abandon the results that have not been fetched");

  command_on_run("keep", "Remove a run's time and cost limits, and keep its machine", "keep train",
                 [&] { return keep(run_name_); });

  command("serve", "Serve the metrics of live runs to Prometheus", "serve --listen 0.0.0.0:9464",
          [&] { return serve(address_); })
      .add_option("--listen", address_, "The address to listen on (default: 127.0.0.1:9464)")
      ->type_name("ADDRESS");
}

void Parser::add_remote_commands() {
  heading_ = "Work with remote jobs (started by `run --on TARGET`)";
  command_on_run("fetch", "Download a remote run's results now", "fetch train", [&] {
    return fetch(run_name_, fetch_all_);
  }).add_flag("--all", fetch_all_, "After the job ends, download all that it wrote in its folder, ignoring `results`");

  command_on_run("ssh", "Open a shell, or run a command, in a run's folder on its machine", "ssh train -- nvidia-smi",
                 [&] { return open_shell(run_name_, job.command); });
}

void Parser::add_source_commands() {
  heading_ = "Analyze other processes, logs and models";
  auto& watch_command = command("watch", "Record a process that is already running", "watch 4242 --for 30s",
                                [&] { return watch(watch_); });
  watch_command.add_option("PID", watch_.pid, "The process id; its children are recorded too")->required();
  watch_command.add_option("--for", watch_.duration, "Stop recording after this long; the process keeps running")
      ->type_name("DURATION");
  add_name_option(watch_command, watch_.name);
  add_price_option(watch_command, watch_.price);
  watch_command.add_flag("--quiet", watch_.quiet, kQuietHelp);

  command("ps", "List processes with their RAM and VRAM", "ps --json", [&] {
    return list_processes(json_);
  }).add_flag("--json", json_, kJsonHelp);

  auto& import_command = command("import", "Create a run from another tool's logs or profiles",
                                 "import lightning_logs/version_0 --follow", [&] { return import_run(import_); });
  import_command
      .add_option("PATH", import_.paths,
                  "A trainer_state.json, TensorBoard events, CSV, JSON lines, an nvidia-smi log, a PyTorch or ONNX "
                  "Runtime profile, or a folder to search")
      ->required();
  import_command.add_flag("-f,--follow", import_.follows, "Keep reading the logs as they grow");
  add_name_option(import_command, import_.name);
  add_price_option(import_command, import_.price);
  add_total_steps_option(import_command, import_.total_steps);
  import_command.add_flag("--quiet", import_.quiet, kQuietHelp);

  add_model_options(command("model", "Describe an ONNX model, and show which provider runs each part",
                            "model model.onnx --provider cuda", [&] { return describe_model(bench_.model); }),
                    bench_.model);
  add_bench_options(command("bench", "Benchmark an ONNX model, and find its fastest settings",
                            "bench model.onnx --max-latency 20ms", [&] { return bench(bench_); }),
                    bench_);
}

void Parser::add_run_management_commands() {
  heading_ = "Manage stored runs";
  command("ls", "List the runs", "ls --json", [&] { return list(json_); }).add_flag("--json", json_, kJsonHelp);

  auto& export_command = command("export", "Export a run to Perfetto, speedscope, CSV or JSON lines",
                                 "export --to perfetto -o train.pftrace", [&] { return export_run(export_); });
  export_command.add_option("RUN", export_.run, kRunHelp);
  export_command.add_option("--to", export_.format, "The format")
      ->required()
      ->transform(CLI::IsMember({"perfetto", "speedscope", "csv", "markers"}, CLI::ignore_case));
  export_command
      .add_option("-o,--output", export_.output,
                  "The file to write, or - for stdout (default: RUN.pftrace, RUN.speedscope.json, or else stdout)")
      ->type_name("PATH");
  export_command.add_flag("-f,--follow", export_.follows, "With --to markers, keep writing until the run ends");

  auto& remove_command = command("rm", "Remove runs", "rm --older-than 30d", [&] { return remove(remove_); });
  remove_command.add_option("RUN", remove_.runs, "A run's full name, or a path that contains a slash");
  remove_command
      .add_option("--older-than", remove_.older_than, "Remove the runs that ended longer ago, such as 12h, 30d or 2w")
      ->type_name("DURATION");
  auto* remote = remove_command.add_flag("--remote", remove_.remote, "Also remove an ssh or Slurm run's remote folder");
  remove_command.add_flag("--discard", remove_.discard, "Remove that folder even if it holds unfetched files")
      ->needs(remote);
  remove_command.add_flag("--dry-run", remove_.dry_run, "Print the runs' names, and remove nothing");
}

void Parser::add_setup_commands() {
  heading_ = "Get set up";
  auto& demo_command = command("demo", "Record, diagnose and tune a sample embedding pipeline", "demo --slow tokenizer",
                               [&] { return demo(job); });
  demo_command.usage("stallwatch demo [OPTIONS] [--slow reader|tokenizer|writer] [--model FOLDER] [TEXT_FILE...]");
  add_recording_options(*demo_command.allow_extras(), job);

  command("doctor", "Check what can be measured on this machine, and how to enable the rest", "doctor", doctor);

  command("completion", "Print a shell completion script", "completion bash >> ~/.bashrc",
          [&] { return print_completion_script(shell_); })
      .add_option("SHELL", shell_, "The shell")
      ->required()
      ->transform(CLI::IsMember({"bash", "zsh", "fish"}, CLI::ignore_case));
}

void Parser::add_hidden_commands() {
  heading_.clear();
  command("record-parent", "Record the parent process for stallwatch.record()", "record-parent", record_parent);

  auto& agent_command = command("agent", "Answer a supervisor on another machine", "agent FOLDER", [&] {
    (save_ ? targets::save_for_watchdog : targets::serve_supervisor)(folder_);
    return 0;
  });
  agent_command.add_option("FOLDER", folder_)->required();
  agent_command.add_flag("--save", save_, "Only copy the job's files from the container disk to the pod's volume");

  // main() restarts the supervisors before this command, as it does before `ls` and `top`.
  command("restart-supervisors", "Restart the supervisors that have died", "restart-supervisors", [] { return 0; });
}

}  // namespace stallwatch::cli
