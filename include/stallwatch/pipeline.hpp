// Builds and runs a pipeline of threaded stages joined by channels, in C++17. docs/pipelines.md is its manual.
#pragma once

#include <array>
#include <stallwatch/detail/chunks.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace stallwatch {

// The items that come out of one port of a stage. Exactly one stage must read them.
template <class T>
class Stream {
  friend class Pipeline;

  [[nodiscard]] Channel<T>& channel() const { return static_cast<Channel<T>&>(*edge_->channel); }

  detail::Edge* edge_ = nullptr;
};

// Build a pipeline on one thread. An invalid graph throws std::logic_error.
class Pipeline {
 public:
  // `next()` returns a std::optional, which is empty at the end.
  template <class Next>
  auto source(std::string name, Next next, const StageOptions& options = {}) {
    using T = typename std::invoke_result_t<Next&>::value_type;  // NOLINT(readability-redundant-typename): C++17
    detail::Stage& stage = add_single(std::move(name), options);
    const Stream<T> out = make_stream<T>(stage, options, true);
    replicate(stage, 1, std::move(next), [this, out](Next& own) {
      while (!cancelled()) {
        auto item = own();
        if (!item || !out.channel().put(std::move(*item))) return;
      }
    });
    return out;
  }

  // Other threads put items into the channel, and close it. It must outlive the pipeline.
  template <class T>
  Stream<T> input(Channel<T>& channel) {
    Stream<T> stream;
    stream.edge_ = &graph_.add_edge(std::shared_ptr<detail::ChannelBase>(std::shared_ptr<void>(), &channel), "", true);
    return stream;
  }

  // Emits `function(item)` for each item.
  template <class In, class Function>
  auto stage(std::string name, Stream<In> in, Function function, const StageOptions& options = {}) {
    using Out = std::decay_t<std::invoke_result_t<Function&, In&&>>;
    return transform<Out>(std::move(name), in, std::move(function), options,
                          [](Function& own, In&& item, std::vector<Out>& out) { out.push_back(own(std::move(item))); });
  }

  template <class T, class Keeps>
  Stream<T> filter(std::string name, Stream<T> in, Keeps keeps, const StageOptions& options = {}) {
    return transform<T>(std::move(name), in, std::move(keeps), options, [](Keeps& own, T&& item, std::vector<T>& out) {
      if (own(std::as_const(item))) out.push_back(std::move(item));
    });
  }

  template <class T, class Function>
  void sink(std::string name, Stream<T> in, Function function, const StageOptions& options = {}) {
    if (options.ordered && options.replicas > 1)
      throw std::logic_error("the sink '" + name + "' cannot keep order with replicas");
    detail::Stage& stage = graph_.add_stage(std::move(name));
    graph_.connect(in.edge_, stage);
    replicate(stage, options.replicas, std::move(function), [this, in, options](Function& own) {
      drain(in.channel(), options, [] {}, [&](T&& item) { own(std::move(item)); }, [](bool) {});
    });
  }

  // Emits batches of `size`. The last may be smaller, and so may one whose first item has waited for `most_wait`.
  template <class T>
  Stream<std::vector<T>> batch(std::string name, Stream<T> in, std::size_t size,
                               std::optional<std::chrono::microseconds> most_wait = {},
                               const StageOptions& options = {}) {
    if (size == 0) throw std::invalid_argument("the batches of '" + name + "' need at least one item");
    detail::Stage& stage = add_single(std::move(name), options, in);
    const auto out = make_stream<std::vector<T>>(stage, options, in.edge_->is_in_order);
    stage.replicas.emplace_back([in, out, size, most_wait] {
      std::vector<T> items;
      const auto lacking = [&](std::size_t) { return size - items.size(); };
      while (in.channel().get_some(items, lacking)) {
        const auto deadline = most_wait ? std::optional(detail::Clock::now() + *most_wait) : std::nullopt;
        while (items.size() < size && in.channel().get_some(items, lacking, deadline)) {
        }
        if (!out.channel().put(std::exchange(items, {}))) return;
      }
    });
    return out;
  }

  // Copies each item to each of `Ports` streams. Use a std::shared_ptr for large items.
  template <std::size_t Ports, class T>
  std::array<Stream<T>, Ports> fan_out(std::string name, Stream<T> in, const StageOptions& options = {}) {
    detail::Stage& stage = add_single(std::move(name), options, in);
    std::array<Stream<T>, Ports> outs;
    for (Stream<T>& out : outs) out = make_stream<T>(stage, options, in.edge_->is_in_order);
    stage.replicas.emplace_back([in, outs] {
      while (auto item = in.channel().get()) {
        for (std::size_t port = 0; port + 1 < Ports; ++port) outs[port].channel().put(*item);
        outs.back().channel().put(std::move(*item));
      }
    });
    return outs;
  }

  // `function(item)` returns a std::tuple with a std::optional for each port. The result is a tuple of streams.
  template <class In, class Function>
  auto split(std::string name, Stream<In> in, Function function, const StageOptions& options = {}) {
    using Results = std::decay_t<std::invoke_result_t<Function&, In&&>>;
    if (options.ordered && options.replicas > 1)
      throw std::logic_error("'" + name +
                             "' cannot keep order with replicas; do its work in an ordered stage before it");
    detail::Stage& stage = graph_.add_stage(std::move(name));
    graph_.connect(in.edge_, stage);
    const auto make_streams = [&](const auto&... ports) {
      return std::tuple{make_stream<typename std::decay_t<decltype(ports)>::value_type>(
          stage, options, in.edge_->is_in_order && options.replicas == 1)...};
    };
    const auto outs = std::apply(make_streams, Results{});
    replicate(stage, options.replicas, std::move(function), [in, outs](Function& own) {
      while (auto item = in.channel().get())
        put_each(outs, own(std::move(*item)), std::make_index_sequence<std::tuple_size_v<Results>>{});
    });
    return outs;
  }

  // Emits a tuple of the next item of each stream. The streams must be ordered and equally long.
  template <class... Ts>
  Stream<std::tuple<Ts...>> join(std::string name, Stream<Ts>... ins) {
    return join(std::move(name), StageOptions{}, ins...);
  }

  template <class... Ts>
  Stream<std::tuple<Ts...>> join(std::string name, const StageOptions& options, Stream<Ts>... ins) {
    detail::Stage& stage = add_single(std::move(name), options, ins...);
    if (!(ins.edge_->is_in_order && ...))
      throw std::logic_error("'" + stage.name +
                             "' would join items that do not belong together: set `ordered` on the replicas before it");
    const auto out = make_stream<std::tuple<Ts...>>(stage, options, true);
    stage.replicas.emplace_back([&stage, out, ins...] {
      const auto hand_on = [&](auto&&... items) {
        if ((items && ...)) return out.channel().put(std::tuple<Ts...>(std::move(*items)...));
        if ((items || ...)) throw std::length_error("the streams into '" + stage.name + "' are not equally long");
        return false;
      };
      while (std::apply(hand_on, std::tuple<std::optional<Ts>...>{ins.channel().get()...})) {
      }
    });
    return out;
  }

  // Returns once every stage has ended. Rethrows the first exception that a stage threw.
  Attribution run() { return graph_.run(); }

  // Any thread may call this, including a stage. Items in flight are dropped.
  void cancel() { graph_.cancel(); }
  // A stage can poll this during long work.
  [[nodiscard]] bool cancelled() const { return graph_.is_cancelled(); }

 private:
  template <class... Ts>
  detail::Stage& add_single(std::string name, const StageOptions& options, Stream<Ts>... ins) {
    if (options.replicas != 1) throw std::invalid_argument("'" + name + "' is a kind of stage that has no replicas");
    detail::Stage& stage = graph_.add_stage(std::move(name));
    (graph_.connect(ins.edge_, stage), ...);
    return stage;
  }

  template <class T>
  Stream<T> make_stream(const detail::Stage& stage, const StageOptions& options, bool is_in_order) {
    Stream<T> stream;
    stream.edge_ =
        &graph_.add_edge(std::make_shared<Channel<T>>(options.capacity, "", options.linger), stage.name, is_in_order);
    return stream;
  }

  template <class Function, class Body>
  static void replicate(detail::Stage& stage, std::size_t replicas, Function function, const Body& body) {
    constexpr std::size_t kMostReplicas = 4096;
    if (replicas == 0 || replicas > kMostReplicas)
      throw std::invalid_argument("'" + stage.name + "' takes from 1 to 4096 replicas");
    const auto add = [&](std::shared_ptr<Function> own) {
      stage.replicas.emplace_back([own = std::move(own), body] { body(*own); });
    };
    if constexpr (std::is_copy_constructible_v<Function>) {
      while (stage.replicas.size() + 1 < replicas) add(std::make_shared<Function>(function));
    } else if (replicas > 1) {
      throw std::invalid_argument("the replicas of '" + stage.name + "' need a function that can be copied");
    }
    add(std::make_shared<Function>(std::move(function)));
  }

  // `on_taking` is called under the channel's lock, and therefore in item order. `hand_on(is_whole)` is called after
  // each chunk, and also within a chunk that turns out to be slow.
  template <class T, class OnTaking, class OnItem, class HandOn>
  void drain(Channel<T>& in, const StageOptions& options, const OnTaking& on_taking, const OnItem& on_item,
             const HandOn& hand_on) {
    detail::ChunkSize size(in.capacity(), options);
    const auto choose = [&](std::size_t there) {
      on_taking();
      return size.choose(there);
    };
    for (std::vector<T> items; in.get_some(items, choose); items.clear()) {
      const auto began = detail::Clock::now();
      std::int64_t tick = detail::read_clock(CLOCK_MONOTONIC_COARSE);
      for (auto&& item : items) {
        if (cancelled()) return;
        if (const std::int64_t now = detail::read_clock(CLOCK_MONOTONIC_COARSE); std::exchange(tick, now) != now)
          hand_on(false);
        on_item(std::move(item));
      }
      size.learn(items.size(), detail::Clock::now() - began);
      hand_on(true);
    }
  }

  template <class Out, class In, class Function, class Apply>
  Stream<Out> transform(std::string name, Stream<In> in, Function function, const StageOptions& options, Apply apply) {
    detail::Stage& stage = graph_.add_stage(std::move(name));
    graph_.connect(in.edge_, stage);
    const Stream<Out> out =
        make_stream<Out>(stage, options, in.edge_->is_in_order && (options.ordered || options.replicas == 1));
    std::shared_ptr<detail::Sequencer<Out>> sequencer;
    if (options.ordered && options.replicas > 1) {
      sequencer = std::make_shared<detail::Sequencer<Out>>(out.channel(), stage);
      stage.on_cancel = [sequencer] { sequencer->cancel(); };
    }
    const auto turns = std::make_shared<std::uint64_t>(0);
    replicate(stage, options.replicas, std::move(function),
              [this, in, out, options, apply, sequencer, turns](Function& own) {
                std::uint64_t turn = 0;
                std::vector<Out> results;
                const auto hand_on = [&](bool is_whole) {
                  if (sequencer && !is_whole) return sequencer->hand_in_early(turn, results);
                  if (sequencer) {
                    sequencer->hand_in(turn, results);
                  } else {
                    out.channel().put_all(results);
                  }
                  results.clear();
                };
                drain(
                    in.channel(), options, [&] { turn = (*turns)++; },
                    [&](In&& item) { apply(own, std::move(item), results); }, hand_on);
              });
    return out;
  }

  template <class Streams, class Results, std::size_t... Port>
  static void put_each(const Streams& outs, Results results, std::index_sequence<Port...>) {
    const auto put = [](const auto& out, auto& result) {
      if (result) out.channel().put(std::move(*result));
    };
    (put(std::get<Port>(outs), std::get<Port>(results)), ...);
  }

  detail::Graph graph_;
};

}  // namespace stallwatch
