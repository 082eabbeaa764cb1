#include "replay/extract/channels.hpp"

#include <cmath>
#include <deque>
#include <ranges>

namespace stallwatch::replay {
namespace {

// Takes the depth from the first put or get that recorded one, or else the least that the gets allow.
std::int64_t depth_at_start(const std::vector<Operation*>& moves) {
  std::int64_t gained = 0;
  std::int64_t least = 0;
  for (const Operation* move : moves) {
    if (move->op.kind == OpKind::try_put && move->depth_plus_one == 0) continue;
    gained += move->op.kind == OpKind::get ? -std::int64_t{move->op.count} : std::int64_t{move->op.count};
    if (move->depth_plus_one != 0) return std::max<std::int64_t>(move->depth_plus_one - 1 - gained, 0);
    least = std::max(least, -gained);
  }
  return least;
}

// A wait that is brief beside an item's time is the cost of passing it on, or of being asked for the next.
bool often_lacks_room(const std::vector<Operation*>& moves, const std::vector<Nanos>& put_waits) {
  const Nanos each_item = 2 * (moves.back()->end - moves.front()->end) / std::ssize(moves);
  const Nanos brief = std::max(kMillisecond, each_item / 20);
  return 4 * std::ranges::count_if(put_waits, [&](Nanos wait) { return wait > brief; }) > std::ssize(moves);
}

// A producer that had to wait found the channel full.
std::int64_t depth_if_full(const std::vector<Operation*>& moves, std::int64_t capacity) {
  std::int64_t gained = 0;
  std::int64_t most = 0;
  for (const Operation* move : moves)
    most = std::max(
        most, gained += move->op.kind == OpKind::get ? -std::int64_t{move->op.count} : std::int64_t{move->op.count});
  return capacity - most;
}

// Measures the usual wake-up. A longer one has also queued for a core, which the replay does by itself.
void measure_wakes(Workload& workload, std::span<Track* const> tracks,
                   const std::map<ChannelId, std::vector<Operation*>>& moves) {
  constexpr Nanos kLongest = 200 * kMicrosecond;
  std::vector<Nanos> delays;
  for (const Track* track : tracks) {
    for (const RecordedWait& wait : track->waits) {
      const auto channel = wait.reason <= WaitReason::put ? moves.find(wait.subject) : moves.end();
      if (channel == moves.end() || channel->second.front()->depth_plus_one == 0) continue;
      const auto after = std::ranges::lower_bound(channel->second, wait.end, {}, &Operation::end);
      if (after != channel->second.begin() && after[-1]->end > wait.begin) delays.push_back(wait.end - after[-1]->end);
    }
  }
  if (delays.empty()) return;
  std::ranges::sort(delays);
  workload.wake_s = static_cast<double>(std::min(delays[delays.size() / 2], kLongest)) / kSecond;
  for (const Nanos delay : delays)
    workload.mean_wake_s +=
        static_cast<double>(std::min(delay, 10 * kLongest)) / kSecond / static_cast<double>(delays.size());
}

// Between processes an item takes time to come through a pipe, which shows as a wait though it has been put.
void find_transfer_times(const std::vector<Operation*>& moves, std::int64_t depth,
                         const std::map<const Operation*, std::vector<RecordedWait>>& waits) {
  std::deque<Nanos> put_at(static_cast<std::size_t>(std::min<std::int64_t>(depth, std::ssize(moves))), 0);
  for (Operation* move : moves) {
    if (move->op.count != 1) return;
    if (move->op.kind == OpKind::put) put_at.push_back(move->end);
    if (move->op.kind != OpKind::get || put_at.empty()) continue;
    if (const auto own = waits.find(move); own != waits.end()) {
      for (const RecordedWait& wait : own->second)
        move->op.wait_s +=
            static_cast<double>(std::max<Nanos>(wait.end - std::max(wait.begin, put_at.front()), 0)) / kSecond;
    }
    put_at.pop_front();
  }
}

// Groups the waits by the get that each ended in.
std::map<const Operation*, std::vector<RecordedWait>> sort_waits(std::span<Track* const> tracks) {
  std::map<const Operation*, std::vector<RecordedWait>> waits;
  for (const Track* track : tracks) {
    for (const RecordedWait& wait : track->waits) {
      if (wait.reason != WaitReason::get || wait.end == wait.begin) continue;
      const auto later = std::ranges::lower_bound(track->operations, wait.end, {}, &Operation::end);
      const auto next = std::find_if(later, later + std::min<std::ptrdiff_t>(track->operations.end() - later, 64),
                                     [](const Operation& operation) { return operation.op.is_on_channel(); });
      if (next != track->operations.end() && next->op.kind == OpKind::get && next->op.target == wait.subject &&
          next->depth_plus_one == 0)
        waits[&*next].push_back(wait);
    }
  }
  return waits;
}

struct Traffic {
  double offered = 0;
  double taken = 0;
  std::vector<std::size_t> consumers;
};

}  // namespace

void number_channels(std::span<Track* const> tracks, const ReplayConfig& config, Workload& workload) {
  std::map<ChannelId, std::vector<Operation*>> moves;
  std::map<ChannelId, std::vector<Nanos>> put_waits;
  for (Track* track : tracks) {
    for (Operation& operation : track->operations) {
      if (operation.op.is_on_channel()) moves[operation.op.target].push_back(&operation);
    }
    for (const RecordedWait& wait : track->waits) {
      if (wait.reason == WaitReason::put) put_waits[wait.subject].push_back(wait.end - wait.begin);
    }
  }
  for (auto& operations : moves | std::views::values) std::ranges::stable_sort(operations, {}, &Operation::end);
  measure_wakes(workload, tracks, moves);
  const auto waits = sort_waits(tracks);
  std::map<std::string, std::uint32_t> numbers;
  for (const auto& [id, operations] : moves) {
    const auto known = config.channels.find(id);
    const Channel own = known != config.channels.end() ? known->second : Channel{};
    // Queues with the same ends, one for each worker, serve as one. Those of ranks do not.
    const std::string key = config.trains || own.name.empty() ? std::to_string(id) : "named " + own.name;
    const auto [entry, is_new] = numbers.emplace(key, workload.channels.size());
    if (is_new) workload.channels.push_back({.name = own.name, .capacity = 0});
    Channel& channel = workload.channels[entry->second];
    channel.capacity =
        own.capacity == kUnbounded || channel.capacity == kUnbounded ? kUnbounded : channel.capacity + own.capacity;
    const bool was_full = operations.front()->depth_plus_one == 0 && own.capacity != kUnbounded &&
                          often_lacks_room(operations, put_waits[id]);
    const std::int64_t depth =
        std::max(depth_at_start(operations), was_full ? depth_if_full(operations, own.capacity) : 0);
    channel.depth += depth;
    find_transfer_times(operations, depth, waits);
    for (Operation* operation : operations) operation->op.target = entry->second;
  }
}

void exclude_backlog(Workload& workload) {
  constexpr double kBusy = 0.6;
  const std::size_t worker_pools = workload.worker_pools.size();
  std::vector<Traffic> traffic(workload.channels.size());
  std::vector<std::vector<std::uint32_t>> outputs(worker_pools);
  std::vector<double> busy_s(worker_pools);
  for (std::size_t at = 0; at < worker_pools; ++at) {
    for_each_op(workload.worker_pools[at], [&](const Op& op) {
      busy_s[at] += op.alone_s() / workload.worker_pools[at].replicas;
      if (!op.is_on_channel()) return;
      Traffic& channel = traffic[op.target];
      (op.kind == OpKind::get ? channel.taken : channel.offered) += op.count;
      if (op.kind == OpKind::get && !std::ranges::contains(channel.consumers, at)) channel.consumers.push_back(at);
      if (op.kind != OpKind::get && !std::ranges::contains(outputs[at], op.target)) outputs[at].push_back(op.target);
    });
  }
  std::vector<double> shares(worker_pools, 1);
  const auto share_wanted = [&](std::uint32_t output) {
    const auto& [offered, taken, consumers] = traffic[output];
    double share = consumers.empty() ? 1 : 0;
    for (const std::size_t consumer : consumers) {
      const bool is_behind = consumer == workload.pacer || busy_s[consumer] > kBusy * workload.length_s;
      share = std::max(share, shares[consumer] * (is_behind && offered > (1.1 * taken) + 2 ? taken / offered : 1));
    }
    return share;
  };
  for (std::size_t round = 0; round < std::min<std::size_t>(worker_pools, 16); ++round) {
    for (std::size_t at = 0; at < worker_pools; ++at) {
      if (at != workload.pacer && !outputs[at].empty())
        shares[at] = std::ranges::max(outputs[at] | std::views::transform(share_wanted));
    }
  }
  for (const auto [worker_pool, share] : std::views::zip(workload.worker_pools, shares))
    worker_pool.needed = static_cast<std::size_t>(std::ceil(static_cast<double>(worker_pool.needed) * share));
}

}  // namespace stallwatch::replay
