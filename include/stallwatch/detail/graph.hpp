// A pipeline without its types: the threads of its stages, how they stop, and their totals.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <stallwatch/attribution.hpp>
#include <stallwatch/channel.hpp>
#include <thread>

namespace stallwatch::detail {

struct Edge {
  std::shared_ptr<ChannelBase> channel;
  std::string producer;  // empty for a channel that the caller fills
  std::string consumer;
  bool is_in_order = true;
  ChannelCounts before;  // the run
};

struct Stage {
  std::string name;
  std::vector<std::function<void()>> replicas;
  std::function<void()> on_cancel;
  std::atomic<std::size_t> running{0};
  std::atomic<std::int64_t> alive_ns{0};
  std::atomic<std::int64_t> cpu_ns{0};
  std::atomic<std::int64_t> out_of_turn_ns{0};
};

class Graph {
 public:
  Stage& add_stage(std::string name) {
    const std::scoped_lock lock(mutex_);
    if (has_run_) throw std::logic_error("the pipeline has run; make another");
    if (name.empty()) throw std::invalid_argument("a stage needs a name");
    for (const Stage& stage : stages_) {
      if (stage.name == name) throw std::invalid_argument("the pipeline has a stage named '" + name + "' already");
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
      throw std::logic_error("the input of '" + consumer.name + "' is no stream of this pipeline");
    if (!edge->consumer.empty())
      throw std::logic_error("'" + edge->consumer + "' and '" + consumer.name +
                             "' read the same stream; put a fan_out before them");
    edge->consumer = consumer.name;
  }

  void cancel(std::exception_ptr error = nullptr) {
    const std::scoped_lock lock(mutex_);
    if (is_cancelled_.exchange(true)) return;  // what fails after that is only an effect
    error_ = std::move(error);
    if (has_run_) stop_all();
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
      for (std::thread& thread : threads) thread.join();
    }
    const std::scoped_lock lock(mutex_);
    if (error_) std::rethrow_exception(error_);
    return attribute(read_clock(CLOCK_MONOTONIC) - began);
  }

 private:
  void begin() {
    const std::scoped_lock lock(mutex_);
    if (has_run_) throw std::logic_error("the pipeline has run; make another");
    for (const Stage& stage : stages_) {
      if (stage.replicas.empty()) throw std::logic_error("adding '" + stage.name + "' failed; make another pipeline");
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
  }

  [[nodiscard]] Attribution attribute(std::int64_t wall_ns) const {
    std::vector<stallwatch_stage_totals> stages;
    std::vector<stallwatch_channel_totals> channels;
    for (const Stage& stage : stages_)
      stages.push_back({stage.name.c_str(), static_cast<std::int64_t>(stage.replicas.size()), stage.alive_ns,
                        stage.cpu_ns, 0, stage.out_of_turn_ns});
    for (const Edge& edge : edges_) {
      const ChannelCounts counts = edge.channel->counts();
      channels.push_back({edge.producer.c_str(), edge.consumer.c_str(),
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
    for (std::size_t i = 0; i < stages.size(); ++i)
      attribution.stages.push_back({figures[i], stages[i].name, static_cast<std::size_t>(stages[i].replicas)});
    return attribution;
  }

  std::mutex mutex_;
  std::list<Stage> stages_;
  std::list<Edge> edges_;
  std::exception_ptr error_;
  std::atomic<bool> is_cancelled_{false};
  bool has_run_ = false;
};

}  // namespace stallwatch::detail
