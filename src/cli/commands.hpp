// Each command is a plain function of its options. Only parser.cpp knows how they are spelled on the command line.
#pragma once

#include <array>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace stallwatch::cli {

// What --without can switch off.
inline constexpr std::array kParts{"threading",   "locks",        "queue",      "multiprocessing",
                                   "futures",     "onnxruntime",  "torch",      "dataloader",
                                   "distributed", "transformers", "accelerate", "lightning",
                                   "ultralytics", "loggers",      "tqdm",       "messages",
                                   "nvtx",        "nvml",         "cuda",       "asyncio",
                                   "uvicorn",     "socketserver", "settings",   "hooks",
                                   "stacks",      "profile",      "generation", "jax",
                                   "keras",       "datasets",     "joblib",     "rollouts"};

struct RunOptions {
  std::vector<std::string> command;
  std::optional<std::string> name;
  std::optional<std::string> price;
  std::optional<std::string> trial;
  std::optional<std::string> total_steps;
  std::optional<std::string> join;
  std::vector<std::string> without;
  std::optional<std::string> max_cost;
  std::optional<std::string> max_time;
  std::vector<std::string> stop_if;
  std::vector<std::string> alert_if;
  std::optional<std::string> checkpoint_signal;
  std::optional<std::string> notify;
  std::optional<std::string> end_by;  // A rented machine's own limit, as a Unix time followed by its reason.
  std::optional<std::string> on;
  std::optional<std::string> gpus;
  std::vector<std::string> env;
  std::vector<std::string> secrets;
  std::optional<std::string> apply;
  std::vector<std::string> set;
  // `tune --on` sets these two: files to fetch whatever the target's `results` say, and who is told their folder.
  std::vector<std::string> more_results;
  std::function<void(const std::filesystem::path&)> when_fetched;
  bool allows_precision = false;
  bool keep = false;
  bool dry_run = false;
  bool no_verdict = false;
  bool kernels = false;
  bool profile = false;
  bool detach = false;
  bool quiet = false;
};

struct TuneOptions {
  RunOptions job;
  std::string budget = "10m";
  std::vector<std::string> only;
  std::vector<std::string> skip;
  std::string output = "stallwatch-tuned.toml";
  std::optional<std::string> json_file;
  bool json = false;
};

struct WatchOptions {
  std::string pid;
  std::optional<std::string> name;
  std::optional<std::string> price;
  std::optional<std::string> duration;
  bool quiet = false;
};

struct ImportOptions {
  std::vector<std::string> paths;
  std::optional<std::string> name;
  std::optional<std::string> price;
  std::optional<std::string> total_steps;
  bool follows = false;
  bool quiet = false;
};

struct TopOptions {
  std::vector<std::string> runs;
  std::optional<std::string> size;
  bool once = false;
};

struct ReportOptions {
  std::string run;
  std::optional<std::string> html;
  std::optional<std::string> price;
  std::optional<std::string> from;
  std::optional<std::string> to;
  bool json = false;
  bool full = false;
};

struct ProfileOptions {
  std::string run;
  bool json = false;
};

struct WhatIfOptions {
  std::vector<std::string> words;  // An optional run, followed by the changes.
  std::optional<std::string> price;
  std::optional<std::string> from;
  std::optional<std::string> to;
  bool json = false;
};

struct CompareOptions {
  std::string before;
  std::string after;
  std::vector<std::string> changes;
  std::optional<std::string> allowed_slowdown;
  bool json = false;
};

struct RemoveOptions {
  std::vector<std::string> runs;
  std::optional<std::string> older_than;
  bool dry_run = false;
  bool remote = false;
  bool discard = false;
};

struct ExportOptions {
  std::string run;
  std::string format;
  std::string output;
  bool follows = false;
};

struct ModelCommandOptions {
  std::string path;
  std::string providers;
  std::vector<std::string> provider_options;
  std::vector<std::string> sizes;
  std::optional<std::string> threads;
  bool json = false;
};

struct BenchOptions {
  ModelCommandOptions model;
  std::optional<std::string> batch;
  std::optional<std::string> sessions;
  std::optional<std::string> max_latency;
  std::optional<std::string> rate;
  std::optional<std::string> price;
  std::optional<std::string> name;
  bool grid = false;
};

// Prints the report of the run in `folder` to stderr.
void print_verdict(const std::filesystem::path& folder);

void print_comparison(const CompareOptions& options, std::FILE* stream);

// Each returns the exit status, or throws Error.
int run(const RunOptions& options);
int tune(const TuneOptions& options);
int whatif(WhatIfOptions options);
int report(const ReportOptions& options);
int profile(const ProfileOptions& options);
int stacks(const std::string& wanted);
int top(const TopOptions& options);
int logs(const std::string& wanted, bool follows);
int stop(const std::string& wanted, bool discards);
int keep(const std::string& wanted);
int fetch(const std::string& wanted, bool takes_all);
int open_shell(const std::string& wanted, const std::vector<std::string>& command);
int serve(const std::string& address);
int list(bool json);
int remove(const RemoveOptions& options);
int export_run(const ExportOptions& options);
int demo(RunOptions options);
int doctor();
int watch(const WatchOptions& options);
int list_processes(bool json);
int import_run(const ImportOptions& options);
int compare(const CompareOptions& options);
int describe_model(const ModelCommandOptions& options);
int bench(const BenchOptions& options);
int record_parent();

}  // namespace stallwatch::cli
