#include "replay/extract/tasks.hpp"

#include <utility>

namespace stallwatch::replay {

void cut_tasks(WorkerPool& worker_pool, std::vector<std::pair<Nanos, Task>>& tasks, const Track& track,
               TimeRange window) {
  const auto kind_of = [](const Operation& operation) { return operation.op.kind; };
  const auto input = std::ranges::find(track.operations, OpKind::get, kind_of);
  const bool by_steps = track.trains && !track.steps.empty();
  const bool by_gets = !by_steps && input != track.operations.end();
  const bool by_puts = !by_steps && !by_gets && (has(track, OpKind::put) || has(track, OpKind::try_put));
  const bool has_ends = std::ranges::contains(track.operations, true, &Operation::ends_item);
  worker_pool.has_items = worker_pool.has_items || by_gets || by_puts || has_ends;
  bool is_over = true;
  int locks = 0;
  for (const Operation& operation : track.operations) {
    const Op& op = operation.op;
    const bool begins =
        by_gets ? op.kind == OpKind::get && op.target == input->op.target : is_over && !(by_puts && op.is_on_channel());
    if (&operation == track.operations.data() || (begins && locks == 0)) tasks.emplace_back(operation.begin, Task{});
    // An item that ends under a lock ends its task at the release.
    is_over = (is_over && locks > 0) || (by_puts ? op.is_on_channel() : operation.ends_item || !has_ends);
    locks += op.kind == OpKind::lock ? 1 : op.kind == OpKind::unlock ? -1 : 0;
    Task& task = tasks.back().second;
    task.ended_s = seconds(operation.end - window.from);
    Op* last = task.ops.empty() ? nullptr : &task.ops.back();
    if (last == nullptr || op.kind != OpKind::work || last->kind != OpKind::work ||
        operation.place() != Place{last->stage, last->part}) {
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

void turn_waits_into_sleeps(Track& track) {
  std::erase_if(track.operations, [](const Operation& operation) { return operation.op.is_on_channel(); });
  Nanos since = track.begin;
  for (const Operation& operation : std::exchange(track.operations, {})) {
    if (operation.begin > since && operation.op.kind != OpKind::lock)
      track.operations.push_back(
          {.begin = since, .end = operation.begin, .op = {.wait_s = seconds(operation.begin - since)}});
    track.operations.push_back(operation);
    since = operation.end;
  }
}

}  // namespace stallwatch::replay
