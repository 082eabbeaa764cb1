#include "replay/extract/tasks.hpp"

#include <utility>

namespace stallwatch::replay {

void cut_tasks(WorkerPool& worker_pool, std::vector<std::pair<Nanos, Task>>& tasks, const Track& track,
               TimeRange window) {
  const auto act_of = [](const Deed& deed) { return deed.op.act; };
  const auto input = std::ranges::find(track.deeds, Act::get, act_of);
  const bool by_steps = track.trains && !track.steps.empty();
  const bool by_gets = !by_steps && input != track.deeds.end();
  const bool by_puts = !by_steps && !by_gets && (has(track, Act::put) || has(track, Act::offer));
  const bool has_ends = std::ranges::contains(track.deeds, true, &Deed::ends_item);
  worker_pool.has_items = worker_pool.has_items || by_gets || by_puts || has_ends;
  bool is_over = true;
  int locks = 0;
  for (const Deed& deed : track.deeds) {
    const Op& op = deed.op;
    const bool begins =
        by_gets ? op.act == Act::get && op.target == input->op.target : is_over && !(by_puts && op.is_on_channel());
    if (&deed == track.deeds.data() || (begins && locks == 0)) tasks.emplace_back(deed.begin, Task{});
    is_over = by_puts ? op.is_on_channel() : deed.ends_item || !has_ends;
    locks += op.act == Act::lock ? 1 : op.act == Act::unlock ? -1 : 0;
    Task& task = tasks.back().second;
    task.ended_s = seconds(deed.end - window.from);
    Op* last = task.ops.empty() ? nullptr : &task.ops.back();
    if (last == nullptr || op.act != Act::work || last->act != Act::work ||
        deed.place() != Place{last->stage, last->part}) {
      task.ops.push_back(op);
      continue;
    }
    if (op.cpu_s > last->cpu_s) last->width = op.width;
    last->gil_s += op.gil_s;
    last->cpu_s += op.cpu_s;
    last->wait_s += op.wait_s;
    last->late_s += op.late_s;
  }
}

void stand_aside(Track& track) {
  std::erase_if(track.deeds, [](const Deed& deed) { return deed.op.is_on_channel(); });
  Nanos since = track.begin;
  for (const Deed& deed : std::exchange(track.deeds, {})) {
    if (deed.begin > since && deed.op.act != Act::lock)
      track.deeds.push_back({.begin = since, .end = deed.begin, .op = {.wait_s = seconds(deed.begin - since)}});
    track.deeds.push_back(deed);
    since = deed.end;
  }
}

}  // namespace stallwatch::replay
