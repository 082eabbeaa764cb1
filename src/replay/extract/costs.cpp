#include "replay/extract/costs.hpp"

#include <ranges>
#include <utility>

#include "events/phase.hpp"
#include "timeline/blame.hpp"

namespace stallwatch::replay {
namespace {

using enum Activity;

double share(double part, double whole) { return whole > 0 ? part / whole : 0; }

// All the work in one place. CPU and run-queue time are exact; samples divide what is left.
struct Account {
  Looks looks;
  double wall_s = 0;
  double cpu_s = 0;
  double queued_s = 0;
  double outside_s = 0;
  double on_threads_s = 0;
  double on_children_s = 0;
  double helper_cpu_s = 0;
  double on_pool_s = 0;
  double width = 1;

  [[nodiscard]] double off_core_s() const { return std::max(wall_s - cpu_s, 0.0); }
  // When its helpers may have been at work for it.
  [[nodiscard]] double native_s() const {
    return wall_s * (looks.all() > 0 ? looks.of({native, thread, pipe, child}) / looks.all() : 1);
  }

  // Waking from a recorded wait also queues for a core, so the run queue only bounds the time that it was blocked.
  void divide(double run_queue_s, Gil holders) {
    const double blocked = looks.all() - looks.running();
    const double least_s = std::max(off_core_s() - run_queue_s, 0.0);
    const double blocked_s = std::clamp(wall_s * share(blocked, looks.all()), least_s, off_core_s());
    queued_s = off_core_s() - blocked_s;
    on_threads_s = blocked_s * share(looks.of({thread}), blocked);
    on_children_s = blocked_s * share(looks.of({pipe, child}), blocked);
    // The replay makes its own waits for the GIL, but only among its own threads.
    const double on_gil_s = holders == Gil::own ? 0 : blocked_s * share(looks.of({gil}), blocked);
    outside_s = blocked_s - on_threads_s - on_gil_s;
  }

  void add_help(double cpu, double runnable_s) {
    helper_cpu_s = cpu;
    const double on_threads = std::min(on_threads_s, runnable_s);
    const double on_children = std::min(on_children_s, runnable_s - on_threads);
    on_threads_s -= on_pool_s = on_threads;
    outside_s -= on_children;
    const double own_s = cpu_s + queued_s;
    width = std::max(share(own_s + runnable_s, own_s + on_threads + on_children), 1.0);
  }

  // A sample cannot tell a thread that wakes to ask for the GIL from one in native code, so a few count for nothing.
  [[nodiscard]] double gil_share() const {
    const double held = looks.running() > 0 ? looks.of({python}) / looks.running() : helper_cpu_s > cpu_s ? 0 : 1;
    return held > 0.8 ? 1 : held;
  }
};

using Accounts = std::map<Place, Account>;

// Returns the time in which helpers were runnable with no work of the crew's to help with.
double share_out_help(Accounts& accounts, const Help& help) {
  double native_s = 0;
  double wall_s = 0;
  for (const Account& account : accounts | std::views::values) {
    native_s += account.native_s();
    wall_s += account.wall_s;
  }
  const double runnable_s = help.cpu_s + help.run_queue_s;
  // The chores of Python code, such as pickling for a queue, have no native call to go with.
  const bool is_native = native_s * help.threads >= runnable_s / 8;
  const double at_work = std::min(share(help.threads * (is_native ? native_s : wall_s), runnable_s), 1.0);
  for (Account& account : accounts | std::views::values) {
    const double part = at_work * (is_native ? share(account.native_s(), native_s) : share(account.wall_s, wall_s));
    account.add_help(help.cpu_s * part, runnable_s * part);
  }
  return runnable_s * (1 - at_work);
}

// For as long after each piece of work as makes up that time.
Spin fit_spin(std::span<Track* const> tracks, double spare_s, double threads) {
  constexpr double kLongest = 1;
  std::vector<double> gaps;
  for (const Track* track : tracks) {
    Nanos since = track->end;
    for (const Deed& deed : track->deeds) {
      if (deed.op.uses_a_pool())
        gaps.push_back(static_cast<double>(deed.begin - std::exchange(since, deed.end)) / kSecond);
    }
  }
  std::erase_if(gaps, [](double gap) { return gap <= 0; });
  std::ranges::sort(gaps);
  double left_s = spare_s / threads;
  if (gaps.empty() || left_s >= 0.9 * std::ranges::fold_left(gaps, 0.0, std::plus{}))
    return {.threads = threads, .length_s = left_s > 0 ? kLongest : 0};
  std::size_t longer = gaps.size();
  for (; gaps[gaps.size() - longer] * static_cast<double>(longer) < left_s; --longer)
    left_s -= gaps[gaps.size() - longer];
  return {.threads = threads, .length_s = left_s / static_cast<double>(longer)};
}

void split(Deed& deed, const Account& account, bool has_gil, bool keeps_brief_waits) {
  constexpr double kTooShortToLetGo = 100e-6;
  Op& op = deed.op;
  op.wait_s = account.outside_s * share(std::max(deed.length_s() - op.cpu_s, 0.0), account.off_core_s());
  if (deed.length_s() < kTooShortToLetGo && has_gil) {
    op.gil_s = std::exchange(op.cpu_s, 0) + std::exchange(op.wait_s, 0);
    return;
  }
  op.gil_s = has_gil ? op.cpu_s * account.gil_share() : 0;
  op.cpu_s += (account.helper_cpu_s * share(deed.length_s(), account.wall_s)) - op.gil_s;
  // The width is of all its time on a core, and what holds the GIL runs alone.
  const double alone_s = ((op.gil_s + op.cpu_s) / account.width) - op.gil_s;
  op.width = std::clamp(alone_s > 0 ? op.cpu_s / alone_s : account.width, 1.0, 2 * account.width);
  const double late_s = op.uses_a_pool()    ? account.on_pool_s + account.queued_s
                        : keeps_brief_waits ? account.on_threads_s
                                            : 0;
  op.late_s = late_s * share(deed.length_s(), account.wall_s);
  // Time that no sample saw blocked was taken from it while it ran, as by a hypervisor, and frees no GIL.
  if (op.cpu_s == 0 && account.looks.all() - account.looks.running() == account.looks.of({gil}) &&
      op.wait_s < op.gil_s / 4)
    op.gil_s += std::exchange(op.wait_s, 0);
}

}  // namespace

Spin split_costs(std::span<Track* const> tracks, const Help& help, Gil holders) {
  Accounts accounts;
  double run_queue_s = 0;
  double off_core_s = 0;
  for (const Track* track : tracks) {
    run_queue_s += track->run_queue_s;
    for (const auto& [place, looks] : track->looks)
      std::ranges::transform(looks.counts, accounts[place].looks.counts, accounts[place].looks.counts.begin(),
                             std::plus{});
    for (const Deed& deed : track->deeds) {
      if (deed.op.act != Act::work) continue;
      Account& account = accounts[deed.place()];
      account.wall_s += deed.length_s();
      account.cpu_s += deed.op.cpu_s;
    }
  }
  for (const Account& account : accounts | std::views::values) off_core_s += account.off_core_s();
  for (Account& account : accounts | std::views::values)
    account.divide(run_queue_s * share(account.off_core_s(), off_core_s), holders);
  const double spare_s = share_out_help(accounts, help);
  double on_threads_s = 0;
  for (const Account& account : accounts | std::views::values) on_threads_s += account.on_threads_s;
  tracks.front()->unexplained_s += on_threads_s;
  // Kept as a sleep, much of it would promise a gain from more threads.
  if (holders == Gil::own) {
    for (const Account& account : accounts | std::views::values)
      tracks.front()->unexplained_s += account.wall_s * share(account.looks.of({gil}), account.looks.all());
  }
  for (Track* track : tracks) {
    // A little is the cost of a queue's own mutex. More is a dependence, which must not pass for a fixed sleep.
    const bool is_little = 10 * on_threads_s < seconds(track->end - track->begin) * static_cast<double>(tracks.size());
    for (Deed& deed : track->deeds) {
      if (deed.op.act == Act::work) split(deed, accounts[deed.place()], holders != Gil::none, is_little);
    }
  }
  return fit_spin(tracks, spare_s, help.threads);
}

std::multimap<NameId, Shares> share_among_functions(std::span<Track* const> tracks, Detail& detail) {
  std::map<ThreadId, const Track*> by_id;
  for (const Track* track : tracks) by_id[track->id] = track;
  std::map<std::pair<NameId, Place>, Shares> counts;
  std::map<Place, Shares> all_counts;
  for (const StackSample& sample : detail.stacks) {
    const auto track = by_id.find(sample.thread);
    if (track == by_id.end() || sample.weight_ns == 0) continue;
    const auto look = track->second->looks_by_time.find(sample.time_ns);
    if (look == track->second->looks_by_time.end()) continue;
    auto [place, activity] = look->second;
    if (place.second == kNoName) place = {};
    if (activity == gil || (place != Place{} && !detail.names[place.first].ends_with(kLoader))) continue;
    const auto [own, function, inside] = blame(sample.stack);
    const NameId name =
        detail.names.intern(own != nullptr ? name_part(own->file, own->line, function) : name_part("", 0, ""));
    const auto kind = activity == python                         ? &Shares::gil
                      : activity == native || activity == thread ? &Shares::cpu
                                                                 : &Shares::wait;
    ++(counts[{name, place}].*kind);
    ++(all_counts[place].*kind);
  }
  std::multimap<NameId, Shares> functions;
  for (const auto& [key, own] : counts) {
    const auto& [name, place] = key;
    const Shares& all = all_counts[place];
    const double of_all = share(own.gil + own.cpu + own.wait, all.gil + all.cpu + all.wait);
    functions.emplace(name, Shares{.loader = place.first,
                                   .phase = place.second,
                                   .gil = all.gil > 0 ? own.gil / all.gil : of_all,
                                   .cpu = all.cpu > 0 ? own.cpu / all.cpu : of_all,
                                   .wait = all.wait > 0 ? own.wait / all.wait : of_all});
  }
  return functions;
}

}  // namespace stallwatch::replay
