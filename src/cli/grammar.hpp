// The verbs and options of the command line. Parsing fills in the options, and chooses the action.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "cli/verbs.hpp"

namespace stallwatch::cli {

class Grammar {
 public:
  using Action = std::function<int()>;

  Grammar();

  CLI::App app{"Tells what holds a machine-learning job back, with no change to its code.", "stallwatch"};
  Action action;
  RunOptions job;  // of run, demo and ssh

 private:
  CLI::App& verb(const char* name, const char* help, const std::string& example, const Action& body);
  void add_verbs_for_jobs();
  void add_verbs_for_reports();
  void add_verbs_for_other_sources();
  void add_verbs_for_housekeeping();
  void add_hidden_verbs();

  TopOptions topping_;
  std::string named_;
  bool follows_ = false;
  bool discards_ = false;
  bool fetches_all_ = false;
  bool saves_ = false;
  std::string address_ = "127.0.0.1:9464";
  ReportOptions reporting_;
  WhatIfOptions supposing_;
  CompareOptions comparing_;
  WatchOptions watching_;
  ImportOptions importing_;
  BenchOptions benching_;
  bool as_json_ = false;
  RemoveOptions removing_;
  ExportOptions exporting_;
  std::string shell_;
  std::string folder_;
};

}  // namespace stallwatch::cli
