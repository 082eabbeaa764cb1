#include "replay/extract/costs.hpp"

#include <ranges>
#include <utility>

#include "events/phase.hpp"
#include "timeline/blame.hpp"

namespace stallwatch::replay {
namespace {

using enum Activity;

double share(double part, double whole) { return whole > 0 ? part / whole : 0; }

// This sums all the work in one place. CPU and run-queue time are exact, and samples divide what is left.
struct PlaceTime {
  SampleCounts samples;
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
  // Returns the time in which its helper threads may have worked for it.
  [[nodiscard]] double native_s() const {
    return wall_s * (samples.all() > 0 ? samples.of({native, thread, pipe, child}) / samples.all() : 1);
  }

  // Waking from a recorded wait also queues for a core, so the run queue only bounds the time that it was blocked.
  void divide(double run_queue_s, Gil holders) {
    const double blocked = samples.all() - samples.running();
    const double least_s = std::max(off_core_s() - run_queue_s, 0.0);
    const double blocked_s = std::clamp(wall_s * share(blocked, samples.all()), least_s, off_core_s());
    queued_s = off_core_s() - blocked_s;
    on_threads_s = blocked_s * share(samples.of({thread}), blocked);
    on_children_s = blocked_s * share(samples.of({pipe, child}), blocked);
    // The replay makes its own waits for the GIL, but only among its own threads.
    const double on_gil_s = holders == Gil::own ? 0 : blocked_s * share(samples.of({gil}), blocked);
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
    const double held = samples.running() > 0 ? samples.of({python}) / samples.running() : helper_cpu_s > cpu_s ? 0 : 1;
    return held > 0.8 ? 1 : held;
  }
};

using PlaceTimes = std::map<Place, PlaceTime>;

// Returns the time in which helper threads were runnable while the pool had no work for them.
double share_out_help(PlaceTimes& place_times, const HelperTime& help) {
  double native_s = 0;
  double wall_s = 0;
  for (const PlaceTime& place_time : place_times | std::views::values) {
    native_s += place_time.native_s();
    wall_s += place_time.wall_s;
  }
  const double runnable_s = help.cpu_s + help.run_queue_s;
  // Helper work for Python code, such as pickling for a queue, has no native call to go with.
  const bool is_native = native_s * help.threads >= runnable_s / 8;
  const double at_work = std::min(share(help.threads * (is_native ? native_s : wall_s), runnable_s), 1.0);
  for (PlaceTime& place_time : place_times | std::views::values) {
    const double part =
        at_work * (is_native ? share(place_time.native_s(), native_s) : share(place_time.wall_s, wall_s));
    place_time.add_help(help.cpu_s * part, runnable_s * part);
  }
  return runnable_s * (1 - at_work);
}

// Finds how long the helpers must spin after each piece of work to use up `spare_s`.
Spin fit_spin(std::span<Track* const> tracks, double spare_s, double threads) {
  constexpr double kLongest = 1;
  std::vector<double> gaps;
  for (const Track* track : tracks) {
    Nanos since = track->end;
    for (const Operation& operation : track->operations) {
      if (operation.op.uses_a_pool())
        gaps.push_back(static_cast<double>(operation.begin - std::exchange(since, operation.end)) / kSecond);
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

void split_operation(Operation& operation, const PlaceTime& place_time, bool has_gil, bool keeps_brief_waits) {
  constexpr double kTooShortToReleaseGil = 100e-6;
  Op& op = operation.op;
  op.wait_s = place_time.outside_s * share(std::max(operation.length_s() - op.cpu_s, 0.0), place_time.off_core_s());
  if (operation.length_s() < kTooShortToReleaseGil && has_gil) {
    op.gil_s = std::exchange(op.cpu_s, 0) + std::exchange(op.wait_s, 0);
    return;
  }
  op.gil_s = has_gil ? op.cpu_s * place_time.gil_share() : 0;
  op.cpu_s += (place_time.helper_cpu_s * share(operation.length_s(), place_time.wall_s)) - op.gil_s;
  // The width is of all its time on a core, and what holds the GIL runs alone.
  const double alone_s = ((op.gil_s + op.cpu_s) / place_time.width) - op.gil_s;
  op.width = std::clamp(alone_s > 0 ? op.cpu_s / alone_s : place_time.width, 1.0, 2 * place_time.width);
  const double late_s = op.uses_a_pool()    ? place_time.on_pool_s + place_time.queued_s
                        : keeps_brief_waits ? place_time.on_threads_s
                                            : 0;
  op.late_s = late_s * share(operation.length_s(), place_time.wall_s);
  // Time that no sample saw blocked was taken from it while it ran, as by a hypervisor, and frees no GIL.
  if (op.cpu_s == 0 && place_time.samples.all() - place_time.samples.running() == place_time.samples.of({gil}) &&
      op.wait_s < op.gil_s / 4)
    op.gil_s += std::exchange(op.wait_s, 0);
}

}  // namespace

Spin split_costs(std::span<Track* const> tracks, const HelperTime& help, Gil holders) {
  PlaceTimes place_times;
  double run_queue_s = 0;
  double off_core_s = 0;
  for (const Track* track : tracks) {
    run_queue_s += track->run_queue_s;
    for (const auto& [place, samples] : track->samples)
      std::ranges::transform(samples.counts, place_times[place].samples.counts,
                             place_times[place].samples.counts.begin(), std::plus{});
    for (const Operation& operation : track->operations) {
      if (operation.op.kind != OpKind::work) continue;
      PlaceTime& place_time = place_times[operation.place()];
      place_time.wall_s += operation.length_s();
      place_time.cpu_s += operation.op.cpu_s;
    }
  }
  for (const PlaceTime& place_time : place_times | std::views::values) off_core_s += place_time.off_core_s();
  for (PlaceTime& place_time : place_times | std::views::values)
    place_time.divide(run_queue_s * share(place_time.off_core_s(), off_core_s), holders);
  const double spare_s = share_out_help(place_times, help);
  double on_threads_s = 0;
  for (const PlaceTime& place_time : place_times | std::views::values) on_threads_s += place_time.on_threads_s;
  tracks.front()->unexplained_s += on_threads_s;
  // If much of this wait were kept as a sleep, it would promise a gain from more threads.
  if (holders == Gil::own) {
    for (const PlaceTime& place_time : place_times | std::views::values)
      tracks.front()->unexplained_s +=
          place_time.wall_s * share(place_time.samples.of({gil}), place_time.samples.all());
  }
  for (Track* track : tracks) {
    // A short wait is the cost of a queue's own mutex. A long one is a dependency, which must not pass for a fixed
    // sleep.
    const bool is_little = 10 * on_threads_s < seconds(track->end - track->begin) * static_cast<double>(tracks.size());
    for (Operation& operation : track->operations) {
      if (operation.op.kind == OpKind::work)
        split_operation(operation, place_times[operation.place()], holders != Gil::none, is_little);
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
    const auto seen = track->second->samples_by_time.find(sample.time_ns);
    if (seen == track->second->samples_by_time.end()) continue;
    auto [place, activity] = seen->second;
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
