// The job's live processes and threads, as rings and samples make them known, and the part that each plays.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "record/journal.hpp"
#include "system/proc.hpp"
#include "system/python_stack.hpp"

namespace stallwatch {

struct WatchedThread {
  ThreadLabel label;
  Nanos last_event = 0;  // no later event is stamped before this
  Nanos cpu_ns = 0;      // recorded so far, like the next
  Nanos run_queue_ns = 0;
  Nanos sampled_at = 0;
  Nanos sampled_cpu_ns = 0;
  std::uint64_t python_state = 0;
  bool introduced = false;       // has a role
  bool declared = false;         // and has it from the job
  bool active = true;            // used a core lately
  bool may_have_unread = false;  // it writes to a ring, and was there when last looked for
  bool serves = false;           // its event loop listens for requests
  bool ended = false;
};

struct WatchedProcess {
  int pid = 0;
  ProcessStat stat;
  Nanos found_at = 0;
  std::map<int, WatchedThread> threads;
  Nanos cpu_recorded_ns = 0;
  Nanos reaped_recorded_ns = 0;  // the part of its ended children's CPU time that is recorded
  Nanos scanned_at = 0;          // when all its threads were last read
  Nanos scanned_cpu_ns = 0;
  NameId serves = kNoName;      // the stage that started it
  NameId starts_for = kNoName;  // the stage that last started a child here
  std::uint64_t gil_address = 0;
  std::optional<PythonStackReader> stack_reader;
  bool has_stages = false;
  bool has_probe = false;
  bool is_python_program = false;  // and no worker that one has started
  bool checked_for_hooks = false;
  bool gone = false;
};

class JobTree {
 public:
  // Stand-ins for threads and children that came and went between two samples.
  static constexpr int kBriefThreads = 0;
  static constexpr int kBriefChildren = -1;

  JobTree(const Proc& proc, Journal& journal) : proc_(proc), journal_(journal) {}

  WatchedProcess& process(int pid, Nanos now);
  static WatchedThread& thread(WatchedProcess& process, int tid);

  // The event that gives a thread the role that its process and its name suggest; empty if it has that already.
  std::optional<Event> guess_role(WatchedProcess& process, WatchedThread& thread, Nanos time);
  // The stage of a thread that uses a channel without having named one.
  NameId name_unnamed_stage(const WatchedProcess& process, int tid);
  // The stage of a Python program's main thread.
  NameId name_program(int pid, NameId script);

  // The event that brings the thread's recorded CPU time up to `total_ns`, if that is news.
  static std::optional<Event> advance_cpu(WatchedProcess& process, WatchedThread& thread, Nanos total_ns, Nanos time);

  void record(WatchedThread& thread, Event event);
  void end_thread(WatchedThread& thread, Nanos time);
  void remove_gone(Nanos time);
  [[nodiscard]] std::vector<int> pids() const;
  [[nodiscard]] std::size_t count_threads() const;
  // The events of that run's job go to its own recorder.
  [[nodiscard]] bool holds_another_run() const;

  std::map<int, WatchedProcess> processes;

 private:
  const Proc& proc_;
  Journal& journal_;
  int main_pid_ = 0;
  NameId main_script_ = kNoName;
  int unnamed_stages_ = 0;
};

}  // namespace stallwatch
