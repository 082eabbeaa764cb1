#include "replay/threads.hpp"

#include <optional>
#include <ranges>
#include <utility>
#include "events/phase.hpp"

namespace stallwatch::replay {
namespace {

constexpr std::int64_t kPrefetch = 2;  // torch's default, and what a thread that runs ahead is given

// Of a batch from a worker, which a run with none cannot tell. Each tensor's file descriptor takes a connection.
double hand_over_s(const Workload& workload) {
  return 0.00015 + (0.00065 * static_cast<double>(workload.tensors_per_batch.value_or(2)));
}

std::uint32_t add_channel(Workload& workload, Channel channel) {
  workload.channels.push_back(std::move(channel));
  return static_cast<std::uint32_t>(workload.channels.size() - 1);
}

// Empty unless these are a DataLoader's workers.
std::optional<std::uint32_t> batches_of(const Crew& crew) {
  std::optional<std::uint32_t> channel;
  if (crew.stages != std::vector<std::string>{kLoader} || !crew.has_own_processes) return channel;
  for_each_op(crew, [&](const Op& op) { channel = op.act == Act::put ? op.target : channel; });
  return channel;
}

void load_in_the_loop(Workload& workload, Crew& workers, std::uint32_t batches) {
  std::size_t next = 0;
  for (Crew& crew : workload.crews) {
    for (Task& task : crew.tasks) {
      for (const Op& op : std::exchange(task.ops, {})) {
        if (op.act != Act::get || op.target != batches) {
          task.ops.push_back(op);
          continue;
        }
        // What is in no span is the workers' own start.
        for (const Op& piece : workers.tasks[next++ % workers.tasks.size()].ops) {
          if (piece.act == Act::work && piece.part != kNoName) task.ops.push_back(piece);
        }
        if (!crew.serves(kLoader)) crew.stages.emplace_back(kLoader);
      }
    }
  }
  workers.tasks.clear();
  workers.needed = 0;
}

void gate_passes(Workload& workload, Crew& workers, std::uint32_t batches) {
  const auto is_a_batch = [&](const Op& op) { return op.act == Act::get && op.target == batches; };
  const auto loop = std::ranges::find_if(workload.crews, [&](const Crew& crew) { return crew.has(is_a_batch); });
  if (loop == workload.crews.end() || !loop->has([](const Op& op) { return op.act == Act::pass; })) return;
  const std::uint32_t gate = add_channel(workload, {.depth = -workload.channels[batches].depth});
  Op* pass = nullptr;
  for_each_op(*loop, [&](Op& op) {
    if (op.act == Act::pass) pass = &(op = {.act = Act::put, .target = gate, .count = 0});
    if (is_a_batch(op) && pass != nullptr) ++pass->count;
    if (is_a_batch(op) && pass == nullptr) ++workload.channels[gate].depth;
  });
  if (pass != nullptr) pass->count += static_cast<std::uint32_t>(workers.tasks.size());
  workload.channels[gate].depth = std::max<std::int64_t>(workload.channels[gate].depth, 0);
  for (Task& task : workers.tasks) {
    if (std::ranges::contains(task.ops, Act::put, &Op::act))
      task.ops.insert(task.ops.begin(), {.act = Act::get, .target = gate});
  }
}

void carve_out(Crew& crew, NameId function, const Shares& shares) {
  const auto [loader, phase, gil, cpu, wait] = shares;
  for (Task& task : crew.tasks) {
    for (Op op : std::exchange(task.ops, {})) {
      if (op.act == Act::work && op.part == phase && (loader == kNoName || op.stage == loader)) {
        Op& own = task.ops.emplace_back(op);
        own.part = function;
        op.gil_s -= own.gil_s *= gil;
        op.cpu_s -= own.cpu_s *= cpu;
        op.wait_s -= own.wait_s *= wait;
      }
      task.ops.push_back(op);
    }
  }
  const auto keep_to_the_rest = [](double& share, double gone) {
    share = gone < 1 ? std::min(share / (1 - gone), 1.0) : 0;
  };
  for (Shares& other : crew.functions | std::views::values) {
    if (other.loader != loader || other.phase != phase) continue;
    keep_to_the_rest(other.gil, gil);
    keep_to_the_rest(other.cpu, cpu);
    keep_to_the_rest(other.wait, wait);
  }
}

}  // namespace

void carve(Crew& crew, NameId function) {
  while (const auto found = crew.functions.extract(function)) carve_out(crew, function, found.mapped());
}

Crew& run_ahead(Workload& workload, std::size_t crew, const std::string& name) {
  const NameId id = workload.names.at(name);
  Crew& from = workload.crews[crew];
  const std::uint32_t channel = add_channel(workload, {.capacity = kPrefetch * from.replicas});
  Crew ahead{.stages = {name},
             .replicas = from.replicas,
             .process = from.process,
             .has_gil = from.has_gil,
             .has_own_processes = from.has_own_processes,
             .has_items = true};
  for (Task& task : from.tasks) {
    Task moved{.ended_s = task.ended_s};
    for (Op op : std::exchange(task.ops, {})) {
      const bool moves = op.act == Act::work && (op.stage == id || op.part == id);
      if (!moves || moved.ops.empty()) task.ops.push_back(moves ? Op{.act = Act::get, .target = channel} : op);
      op.stage = id;
      if (moves) moved.ops.push_back(op);
    }
    if (moved.ops.empty()) continue;
    moved.ops.push_back({.act = Act::put, .target = channel});
    ahead.tasks.push_back(std::move(moved));
  }
  ahead.needed = from.needed > 0 ? ahead.tasks.size() : 0;
  if (from.stages.size() > 1) std::erase(from.stages, name);
  return workload.crews.emplace_back(std::move(ahead));
}

void set_workers(Workload& workload, int workers) {
  for (std::size_t at = 0, known = workload.crews.size(); at < known; ++at) {
    Crew& crew = workload.crews[at];
    if (!crew.serves(kLoader)) continue;
    if (crew.stages.size() > 1) {
      if (workers == 0) continue;
      Crew& made = run_ahead(workload, at, kLoader);
      made.replicas = workers;
      made.has_own_processes = true;
      made.process = -made.process;
      workload.channels.back().capacity = kPrefetch * workers;
      for_each_op(workload.crews[at], [&](Op& op) {
        if (op.act == Act::get && op.target + 1 == workload.channels.size()) op.wait_s = hand_over_s(workload);
      });
      // torch gives each worker one thread.
      for_each_op(made, [](Op& op) { op.width = 1; });
    } else if (const auto batches = batches_of(crew); batches && workers == 0) {
      load_in_the_loop(workload, crew, *batches);
    } else {
      if (batches && workload.channels[*batches].capacity != kUnbounded)
        workload.channels[*batches].capacity = workload.channels[*batches].capacity * workers / crew.replicas;
      crew.replicas = std::max(workers, 1);
    }
  }
}

void restrain_loaders(Workload& workload) {
  for (Crew& crew : workload.crews) {
    const auto batches = batches_of(crew);
    if (!batches) continue;
    Channel& channel = workload.channels[*batches];
    channel.capacity = std::max<std::int64_t>(channel.capacity - crew.replicas, 1);
    channel.depth = std::min(channel.depth, channel.capacity);
    gate_passes(workload, crew, *batches);
  }
}

}  // namespace stallwatch::replay
