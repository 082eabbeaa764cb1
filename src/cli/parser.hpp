// Declares the commands, their options and their help. Parsing with `app` fills in the options and sets `action`.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "cli/commands.hpp"

namespace stallwatch::cli {

class Parser {
 public:
  using Action = std::function<int()>;

  Parser();

  CLI::App app{"Finds what slows a machine-learning job down, with no change to its code.", "stallwatch"};
  Action action;
  RunOptions job;  // `run`, `tune`, `demo` and `ssh` share these.

 private:
  // Adds a command under the current heading. --help lists the commands in the order in which they are added.
  CLI::App& command(const char* name, const char* help, const std::string& example, const Action& body);
  CLI::App& command_on_run(const char* name, const char* help, const std::string& example, const Action& body);
  void add_diagnosis_commands();
  void add_monitoring_commands();
  void add_remote_commands();
  void add_source_commands();
  void add_run_management_commands();
  void add_setup_commands();
  void add_hidden_commands();

  std::string heading_;
  TuneOptions tune_;
  ReportOptions report_;
  ProfileOptions profile_;
  WhatIfOptions whatif_;
  CompareOptions compare_;
  TopOptions top_;
  WatchOptions watch_;
  ImportOptions import_;
  BenchOptions bench_;
  RemoveOptions remove_;
  ExportOptions export_;
  std::string run_name_;
  std::string address_ = "127.0.0.1:9464";
  std::string shell_;
  std::string folder_;
  bool follow_ = false;
  bool discard_ = false;
  bool fetch_all_ = false;
  bool save_ = false;
  bool json_ = false;
};

}  // namespace stallwatch::cli
