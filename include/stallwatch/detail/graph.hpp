// The untyped core of a pipeline: its stages' threads, how they stop, and their totals.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <set>
#include <stallwatch/attribution.hpp>
#include <stallwatch/channel.hpp>
#include <thread>
#include <utility>

namespace stallwatch::detail {

struct Edge {
  std::shared_ptr<ChannelBase> channel;
  std::string producer;  // This is empty for a channel that the caller fills.
  std::string consumer;
  bool is_in_order = true;
  ChannelCounts before;  // The channel's counts before the run.
};

struct Stage {
  std::string name;
  std::vector<std::function<void()>> replicas;
  std::function<void()> on_cancel;
  std::atomic<std::size_t> running{0};
  std::atomic<std::size_t> out_of_turn{0};  // The number of replicas that are waiting for an earlier item.
  std::atomic<std::int64_t> alive_ns{0};
  std::atomic<std::int64_t> cpu_ns{0};
  std::atomic<std::int64_t> out_of_turn_ns{0};
};

class Graph {
 public:
  Stage& add_stage(std::string name) {
    const std::scoped_lock lock(mutex_);
    if (has_run_) throw std::logic_error("the pipeline has already run; create a new one");
    if (name.empty()) throw std::invalid_argument("a stage needs a name");
    for (const Stage& stage : stages_) {
      if (stage.name == name) throw std::invalid_argument("the pipeline already has a stage named '" + name + "'");
    }
    Stage& stage = stages_.emplace_back();
    stage.name = std::move(name);
    return stage;
  }

  Edge& add_edge(std::shared_ptr<ChannelBase> channel, std::string producer, bool is_in_order) {
    const std::scoped_lock lock(mutex_);
    return edges_.emplace_back(Edge{std::move(channel), std::move(producer), "", is_in_order, {}});
  }

  void connect(Edge* edge, const Stage& consumer) {
    const std::scoped_lock lock(mutex_);
    if (std::none_of(edges_.begin(), edges_.end(), [&](const Edge& own) { return &own == edge; }))
      throw std::logic_error("the input of '" + consumer.name + "' is not a stream of this pipeline");
    if (!edge->consumer.empty())
      throw std::logic_error("'" + edge->consumer + "' and '" + consumer.name +
                             "' read the same stream; put a fan_out before them");
    edge->consumer = consumer.name;
  }

  void cancel(std::exception_ptr error = nullptr) {
    const std::scoped_lock lock(mutex_);
    if (is_cancelled_.exchange(true)) return;  // Only the first error is kept, since later ones are its effects.
    error_ = std::move(error);
    if (has_run_) stop_all();
    changed_.notify_all();
  }

  [[nodiscard]] bool is_cancelled() const { return is_cancelled_.load(std::memory_order_relaxed); }

  Attribution run() {
    begin();
    const std::int64_t began = read_clock(CLOCK_MONOTONIC);
    std::vector<std::thread> threads;
    try {
      for (Stage& stage : stages_) {
        stage.running = stage.replicas.size();
        for (const auto& replica : stage.replicas) threads.emplace_back([&] { work(stage, replica); });
      }
    } catch (...) {
      cancel(std::current_exception());
    }
    {
      const Wait waiting(STALLWATCH_WAIT_JOIN);
      if (has_a_join()) watch_for_deadlock();
      for (std::thread& thread : threads) thread.join();
    }
    const std::scoped_lock lock(mutex_);
    if (error_) std::rethrow_exception(error_);
    return attribute(read_clock(CLOCK_MONOTONIC) - began);
  }

 private:
  void begin() {
    const std::scoped_lock lock(mutex_);
    if (has_run_) throw std::logic_error("the pipeline has already run; create a new one");
    for (const Stage& stage : stages_) {
      if (stage.replicas.empty()) throw std::logic_error("adding '" + stage.name + "' failed; create a new pipeline");
    }
    for (Edge& edge : edges_) {
      if (edge.consumer.empty())
        throw std::logic_error("no stage reads " +
                               (edge.producer.empty() ? "an input" : "what '" + edge.producer + "' makes") +
                               "; end it in a sink");
      edge.before = edge.channel->counts();
    }
    has_run_ = true;
    if (is_cancelled_) stop_all();
  }

  void stop_all() {
    for (const Edge& edge : edges_) edge.channel->cancel();
    for (const Stage& stage : stages_) {
      if (stage.on_cancel) stage.on_cancel();
    }
  }

  void work(Stage& stage, const std::function<void()>& replica) {
    constexpr std::size_t kLongestThreadName = 15;
    const std::int64_t began = read_clock(CLOCK_MONOTONIC);
    stallwatch::stage(stage.name);
    try {
      pthread_setname_np(pthread_self(), stage.name.substr(0, kLongestThreadName).c_str());
      replica();
    } catch (...) {
      cancel(std::current_exception());
    }
    stage.alive_ns += read_clock(CLOCK_MONOTONIC) - began;
    stage.cpu_ns += read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (--stage.running > 0) return;
    for (const Edge& edge : edges_) {
      if (edge.producer == stage.name) edge.channel->close();
    }
    const std::scoped_lock lock(mutex_);
    ++ended_stages_;
    changed_.notify_all();
  }

  [[nodiscard]] bool has_a_join() const {
    std::set<std::string> consumers;
    return std::any_of(edges_.begin(), edges_.end(),
                       [&](const Edge& edge) { return !consumers.insert(edge.consumer).second; });
  }

  // A join deadlocks if one branch drops or holds back more items than the other has room for.
  void watch_for_deadlock() {
    std::unique_lock lock(mutex_);
    const auto is_over = [&] { return ended_stages_ == stages_.size() || is_cancelled_; };
    // Channels are read one at a time, so a deadlock needs two checks with no movement between them.
    for (std::optional<std::int64_t> before; !changed_.wait_for(lock, std::chrono::milliseconds(500), is_over);) {
      const std::optional<std::int64_t> now = moves_if_all_wait();
      if (std::exchange(before, now) != now || !now) continue;
      std::string full;
      for (const Edge& edge : edges_) {
        if (edge.channel->counts().stuck_putters > 0) full += " '" + edge.producer + "' to '" + edge.consumer + "',";
      }
      lock.unlock();
      cancel(std::make_exception_ptr(std::logic_error(
          "the pipeline is stuck at a join, with full channels from" + full +
          " while another branch has nothing: it drops items, or holds back more than they have room for")));
      return;
    }
  }

  [[nodiscard]] std::optional<std::int64_t> moves_if_all_wait() const {
    std::int64_t moves = 0;
    std::size_t awake = 0;
    for (const Stage& stage : stages_) awake += stage.running - stage.out_of_turn;
    for (const Edge& edge : edges_) {
      const ChannelCounts counts = edge.channel->counts();
      moves += counts.puts + counts.gets;
      if (!edge.producer.empty()) awake -= counts.stuck_putters + counts.stuck_getters;
    }
    return awake == 0 ? std::optional(moves) : std::nullopt;
  }

  [[nodiscard]] Attribution attribute(std::int64_t wall_ns) const {
    std::vector<stallwatch_stage_totals> stages;
    std::vector<stallwatch_channel_totals> channels;
    std::list<std::string> feeders;
    for (const Stage& stage : stages_)
      stages.push_back({stage.name.c_str(), static_cast<std::int64_t>(stage.replicas.size()), stage.alive_ns,
                        stage.cpu_ns, 0, stage.out_of_turn_ns});
    for (const Edge& edge : edges_) {
      const ChannelCounts counts = edge.channel->counts();
      // The code that fills an input may itself be the bottleneck.
      if (edge.producer.empty()) {
        const bool is_first =
            std::find(feeders.begin(), feeders.end(), "the input of " + edge.consumer) == feeders.end();
        feeders.push_back("the input of " + edge.consumer);
        if (is_first) stages.push_back({feeders.back().c_str(), 1, 0, 0, 0, 0});
      }
      channels.push_back({(edge.producer.empty() ? feeders.back() : edge.producer).c_str(), edge.consumer.c_str(),
                          static_cast<std::int64_t>(edge.channel->capacity()), counts.puts,
                          counts.gets - edge.before.gets, counts.item_ns - edge.before.item_ns});
      for (stallwatch_stage_totals& stage : stages) {
        if (edge.consumer == stage.name) stage.starved_ns += counts.starved_ns - edge.before.starved_ns;
        if (edge.producer == stage.name) stage.blocked_ns += counts.blocked_ns;
      }
    }
    std::vector<stallwatch_stage_figures> figures(stages.size());
    const std::ptrdiff_t pressed =
        stallwatch_attribute(wall_ns, stages.data(), stages.size(), channels.data(), channels.size(), figures.data());
    Attribution attribution{pressed >= 0 ? stages[static_cast<std::size_t>(pressed)].name : "",
                            static_cast<double>(wall_ns) / 1e9,
                            is_cancelled_,
                            {}};
    for (std::size_t i = 0; i < stages_.size(); ++i)
      attribution.stages.push_back({figures[i], stages[i].name, static_cast<std::size_t>(stages[i].replicas)});
    return attribution;
  }

  std::mutex mutex_;
  std::list<Stage> stages_;
  std::list<Edge> edges_;
  std::condition_variable changed_;
  std::size_t ended_stages_ = 0;
  std::exception_ptr error_;
  std::atomic<bool> is_cancelled_{false};
  bool has_run_ = false;
};

}  // namespace stallwatch::detail
