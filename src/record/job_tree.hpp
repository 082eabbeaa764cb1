// Tracks the job's live processes and threads as events and samples reveal them, and the role of each.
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
  Nanos last_event = 0;  // No later event may be stamped before this.
  Nanos cpu_ns = 0;      // This member and the next hold what has been recorded so far.
  Nanos run_queue_ns = 0;
  Nanos sampled_at = 0;
  Nanos sampled_cpu_ns = 0;
  std::uint64_t python_state = 0;
  bool introduced = false;       // The thread has a role.
  bool declared = false;         // The job itself declared that role.
  bool active = true;            // The thread used a core recently.
  bool may_have_unread = false;  // The thread writes to a ring, and existed at the last scan.
  bool serves = false;           // The thread's event loop listens for requests.
  bool ended = false;
};

struct WatchedProcess {
  int pid = 0;
  ProcessStat stat;
  Nanos found_at = 0;
  std::map<int, WatchedThread> threads;
  Nanos cpu_recorded_ns = 0;
  Nanos reaped_recorded_ns = 0;  // The part of its ended children's CPU time that is recorded.
  Nanos scanned_at = 0;          // The time at which all its threads were last read.
  Nanos scanned_cpu_ns = 0;
  NameId serves = kNoName;      // The stage that started this process.
  NameId starts_for = kNoName;  // The stage that last started a child from this process.
  std::uint64_t gil_address = 0;
  std::optional<PythonStackReader> stack_reader;
  bool has_stages = false;
  bool has_probe = false;
  bool is_python_program = false;  // This is false for a worker that a Python program started.
  bool checked_for_hooks = false;
  std::optional<std::string> missing_hooks;  // This is noted only once the hooks can no longer be on their way.
  bool gone = false;
};

class JobTree {
 public:
  // These pseudo thread ids stand for threads and children that started and ended between two samples.
  static constexpr int kShortLivedThreads = 0;
  static constexpr int kShortLivedChildren = -1;

  JobTree(const Proc& proc, Journal& journal) : proc_(proc), journal_(journal) {}

  WatchedProcess& process(int pid, Nanos now);
  static WatchedThread& thread(WatchedProcess& process, int tid);

  // Returns the event that gives a thread the role suggested by its process and name, or nothing if it has that role.
  std::optional<Event> guess_role(WatchedProcess& process, WatchedThread& thread, Nanos time);
  // Names the stage of a thread that uses a channel without having declared a stage.
  NameId name_unnamed_stage(const WatchedProcess& process, int tid);
  // Names the stage of a Python program's main thread.
  NameId name_program(int pid, NameId script);

  // Returns the event that raises the thread's recorded CPU time to `total_ns`, or nothing if it has not grown.
  static std::optional<Event> advance_cpu(WatchedProcess& process, WatchedThread& thread, Nanos total_ns, Nanos time);

  void record(WatchedThread& thread, Event event);
  void end_thread(WatchedThread& thread, Nanos time);
  void remove_gone(Nanos time);
  [[nodiscard]] std::vector<int> pids() const;
  [[nodiscard]] std::size_t count_threads() const;
  // Returns whether the job contains a nested `stallwatch run`, whose own recorder receives that job's events.
  [[nodiscard]] bool has_nested_run() const;

  std::map<int, WatchedProcess> processes;

 private:
  const Proc& proc_;
  Journal& journal_;
  int main_pid_ = 0;
  NameId main_script_ = kNoName;
  int unnamed_stages_ = 0;
};

}  // namespace stallwatch
