#include "record/job_tree.hpp"

#include <algorithm>
#include <array>
#include <ranges>

namespace stallwatch {
namespace {

// "decode-3" and "decode-4" are replicas of "decode".
std::string without_number(const std::string& name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  if (last == std::string::npos || last + 1 == name.size()) return name;
  const std::string stem = name.substr(0, name.find_last_not_of("-_:#/ ", last) + 1);
  return stem.empty() ? name : stem;
}

// Recognizes the processes of a nested run.
bool is_ours(const std::string& program) {
  return std::ranges::contains(
      std::array{"stallwatch", "sw-recorder", "sw-sentinel", "sw-report", "sw-notify", "sw-supervisor"}, program);
}

}  // namespace

WatchedProcess& JobTree::process(int pid, Nanos now) {
  const auto [entry, is_new] = processes.try_emplace(pid);
  if (is_new) {
    const auto stat = proc_.stat(pid);
    entry->second = {.pid = pid, .stat = stat.value_or(ProcessStat{.name = "process"}), .found_at = now};
    journal_.summarizer.meet_child(pid, entry->second.stat.parent);
  }
  return entry->second;
}

WatchedThread& JobTree::thread(WatchedProcess& process, int tid) {
  return process.threads.try_emplace(tid, ThreadLabel{.id = {.pid = process.pid, .tid = tid}}).first->second;
}

std::optional<Event> JobTree::guess_role(WatchedProcess& process, WatchedThread& thread, Nanos time) {
  const int tid = thread.label.id.tid;
  const std::string& program = process.stat.name;
  NameId name = kNoName;
  Role role = Role::sampled;
  if (tid == kShortLivedChildren && process.starts_for != kNoName) {
    name = process.starts_for;
    role = Role::helper;
  } else if (process.has_stages) {
    name = tid == process.pid ? journal_.names.intern("main") : kNoName;
    role = tid == process.pid ? Role::sampled : Role::helper;
  } else if (is_ours(program)) {
    role = Role::helper;
  } else if (process.serves != kNoName) {
    name = process.serves;
    role = Role::helper;
  } else if (tid == process.pid) {
    name = journal_.names.intern(program);
  } else if (tid == kShortLivedChildren) {
    name = journal_.names.intern(program + " children");
  } else {
    const std::string own = tid > 0 ? proc_.thread_name(process.pid, tid) : "";
    if (own.empty() && thread.introduced) return std::nullopt;
    name = journal_.names.intern(own.empty() || own == program ? program + " threads" : without_number(own));
  }
  thread.introduced = true;
  if (name == thread.label.stage && role == thread.label.role) return std::nullopt;
  return Event{.time = time, .kind = Kind::stage, .subject = name, .arg = static_cast<std::uint32_t>(role)};
}

NameId JobTree::name_unnamed_stage(const WatchedProcess& process, int tid) {
  constexpr int kMostNumbered = 64;
  if (tid == process.pid) return journal_.names.intern("main");
  const std::string own = proc_.thread_name(process.pid, tid);
  if (!own.empty() && own != process.stat.name) return journal_.names.intern(without_number(own));
  return journal_.names.intern(unnamed_stages_ < kMostNumbered ? "thread " + std::to_string(++unnamed_stages_)
                                                               : "other");
}

NameId JobTree::name_program(int pid, NameId script) {
  // The first program is `main`, even after it execs another. Once it has ended, the next program is.
  if (pid == main_pid_ || !processes.contains(main_pid_)) {
    main_pid_ = pid;
    main_script_ = script;
  }
  return script == main_script_ ? journal_.names.intern("main") : script;
}

std::optional<Event> JobTree::advance_cpu(WatchedProcess& process, WatchedThread& thread, Nanos total_ns, Nanos time) {
  if (total_ns < thread.cpu_ns + kMicrosecond) return std::nullopt;
  const Nanos microseconds = std::min<Nanos>((total_ns - thread.cpu_ns) / kMicrosecond, UINT32_MAX);
  thread.cpu_ns += microseconds * kMicrosecond;
  if (thread.label.id.tid != kShortLivedChildren) process.cpu_recorded_ns += microseconds * kMicrosecond;
  return Event{.time = time, .kind = Kind::cpu, .arg = static_cast<std::uint32_t>(microseconds)};
}

void JobTree::record(WatchedThread& thread, Event event) {
  event.time = thread.last_event = std::max(thread.last_event, event.time);
  journal_.add(thread.label, {&event, 1});
}

void JobTree::end_thread(WatchedThread& thread, Nanos time) {
  if (!thread.ended) record(thread, {.time = time, .kind = Kind::thread_end});
  thread.ended = true;
}

std::vector<int> JobTree::pids() const { return processes | std::views::keys | std::ranges::to<std::vector>(); }

std::size_t JobTree::count_threads() const {
  std::size_t threads = 0;
  for (const WatchedProcess& process : processes | std::views::values) threads += process.threads.size();
  return threads;
}

bool JobTree::has_nested_run() const {
  return std::ranges::any_of(processes, [](const auto& entry) { return entry.second.stat.name == "sw-recorder"; });
}

void JobTree::remove_gone(Nanos time) {
  for (WatchedProcess& process : processes | std::views::values) {
    if (!process.gone) continue;
    for (WatchedThread& each : process.threads | std::views::values) end_thread(each, time);
    journal_.devices.forget(process.pid);
  }
  std::erase_if(processes, [](const auto& entry) { return entry.second.gone; });
}

}  // namespace stallwatch
