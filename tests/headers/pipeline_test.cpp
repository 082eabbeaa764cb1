#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <numeric>
#include <stallwatch/pipeline.hpp>

using namespace stallwatch;
using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;

namespace {

Stream<int> count_to(Pipeline& pipeline, int end) {
  return pipeline.source("count",
                         [end, next = 0]() mutable { return next < end ? std::optional(next++) : std::nullopt; });
}

template <class T>
void collect(Pipeline& pipeline, Stream<T> stream, std::vector<T>& into, const char* name = "collect") {
  pipeline.sink(name, stream, [&into](T item) { into.push_back(std::move(item)); });
}

std::vector<int> numbers_to(int end) {
  std::vector<int> numbers(static_cast<std::size_t>(end));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

int dawdle(int item) {
  if (item % 97 == 0) std::this_thread::sleep_for(200us);
  return item;
}

}  // namespace

TEST_CASE("a channel hands each item over once, and what is left after it is closed") {
  Channel<std::unique_ptr<int>> channel(GENERATE(1, 7));
  std::array<std::vector<int>, 3> got;
  {
    std::vector<std::jthread> getters;
    getters.reserve(got.size());
    for (auto& own : got) {
      getters.emplace_back([&] {
        while (const auto item = channel.get()) own.push_back(**item);
      });
    }
    const auto put_half = [&](int first) {
      for (int i = first; i < 2000; i += 2) channel.put(std::make_unique<int>(i));
    };
    std::thread other(put_half, 1);
    put_half(0);
    other.join();
    channel.close();
  }
  std::vector<int> all;
  for (const auto& own : got) all.insert(all.end(), own.begin(), own.end());
  std::ranges::sort(all);
  CHECK(all == numbers_to(2000));
  CHECK_FALSE(channel.put(nullptr));
}

TEST_CASE("a full channel holds its putter until it is cancelled, and an empty one its getter until the deadline") {
  Channel<int> channel(1);
  CHECK_FALSE(channel.get(std::chrono::steady_clock::now() + 5ms));
  CHECK(channel.put(1));
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(10ms);
    channel.cancel();
  });
  CHECK_FALSE(channel.put(2));
  CHECK_FALSE(channel.get());
  CHECK_THROWS_AS(Channel<int>(0), std::invalid_argument);
}

TEST_CASE("replicas lose no item, and keep order on request") {
  const StageOptions options{.replicas = 4, .ordered = GENERATE(true, false), .capacity = GENERATE(1UZ, 64UZ)};
  Pipeline pipeline;
  std::vector<int> got;
  const auto kept =
      pipeline.filter("filter", count_to(pipeline, 4000), [](int item) { return dawdle(item) < 3000; }, options);
  collect(pipeline, pipeline.stage("work", kept, dawdle, options), got);
  const Attribution attribution = pipeline.run();
  if (!options.ordered) std::ranges::sort(got);
  CHECK(got == numbers_to(3000));
  CHECK(attribution["filter"].items == 4000);
  CHECK(attribution["work"].replicas == 4);
}

TEST_CASE("branches of a fan-out are joined item by item") {
  Pipeline pipeline;
  const auto [left, right] = pipeline.fan_out<2>("copy", count_to(pipeline, 1000));
  const auto texts = pipeline.stage("text", right, [](int item) { return std::to_string(dawdle(item)); },
                                    {.replicas = 3, .ordered = true});
  std::vector<std::tuple<int, std::string>> got;
  collect(pipeline, pipeline.join("join", left, texts), got);
  pipeline.run();
  CHECK(got.size() == 1000);
  CHECK(std::ranges::all_of(got, [](const auto& pair) { return std::to_string(get<0>(pair)) == get<1>(pair); }));
}

TEST_CASE("a join refuses streams that are unordered or unequal") {
  Pipeline pipeline;
  const auto [left, right] = pipeline.fan_out<2>("copy", count_to(pipeline, 10));
  SECTION("unordered") {
    CHECK_THROWS_WITH(pipeline.join("join", left, pipeline.stage("work", right, dawdle, {.replicas = 2})),
                      ContainsSubstring("`ordered`"));
  }
  SECTION("unequal") {
    pipeline.sink("drop", pipeline.join("join", left, pipeline.filter("few", right, [](int item) { return item < 5; })),
                  [](auto) {});
    CHECK_THROWS_WITH(pipeline.run(), ContainsSubstring("not equally long"));
  }
}

TEST_CASE("a split sends each item to the ports that its function fills") {
  Pipeline pipeline;
  const auto [small, large] = pipeline.split("sort", count_to(pipeline, 5), [](int item) {
    return std::tuple{item < 3 ? std::optional(item) : std::nullopt,
                      item >= 2 ? std::optional(std::to_string(item)) : std::nullopt};
  });
  std::vector<int> numbers;
  std::vector<std::string> texts;
  collect(pipeline, small, numbers);
  collect(pipeline, large, texts, "texts");
  pipeline.run();
  CHECK(numbers == numbers_to(3));
  CHECK(texts == std::vector<std::string>{"2", "3", "4"});
}

TEST_CASE("the last batch is handed on short") {
  Pipeline pipeline;
  std::vector<std::vector<int>> got;
  collect(pipeline, pipeline.batch("batch", count_to(pipeline, 7), 3), got);
  pipeline.run();
  CHECK(got == std::vector<std::vector<int>>{{0, 1, 2}, {3, 4, 5}, {6}});
}

TEST_CASE("a batch that has waited long enough goes on while its input is open") {
  Channel<int> requests;
  Pipeline pipeline;
  std::vector<int> got;
  pipeline.sink("answer", pipeline.batch("batch", pipeline.input(requests), 100, 5ms), [&](std::vector<int> batch) {
    got = std::move(batch);
    requests.close();
  });
  requests.put(7);
  pipeline.run();
  CHECK(got == std::vector{7});
}

TEST_CASE("an exception in any stage stops an endless graph and reaches the caller") {
  const int failing = GENERATE(0, 1, 2);
  const auto fail_in = [failing](int stage) {
    return [=](int item) { return stage == failing && item == 500 ? throw std::domain_error("bad item") : item; };
  };
  Pipeline pipeline;
  const auto source = pipeline.source("count", [&, next = 0]() mutable { return std::optional(fail_in(0)(next++)); });
  pipeline.sink("end", pipeline.stage("work", source, fail_in(1), {.replicas = 3, .ordered = true, .capacity = 2}),
                fail_in(2));
  CHECK_THROWS_AS(pipeline.run(), std::domain_error);
}

TEST_CASE("another thread cancels a pipeline, before or while it runs") {
  const auto delay = GENERATE(0ms, 20ms);
  Pipeline pipeline;
  pipeline.sink("end", pipeline.stage("work", count_to(pipeline, INT32_MAX), dawdle, {.replicas = 3, .ordered = true}),
                dawdle);
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(delay);
    pipeline.cancel();
  });
  CHECK(pipeline.run().was_cancelled);
}

TEST_CASE("a mistake in the graph is named before anything runs") {
  Pipeline pipeline;
  const auto numbers = count_to(pipeline, 3);
  CHECK_THROWS_WITH(pipeline.run(), ContainsSubstring("no stage reads what 'count' makes"));
  CHECK_THROWS_WITH(count_to(pipeline, 3), ContainsSubstring("already has a stage named 'count'"));
  pipeline.sink("one", numbers, dawdle);
  CHECK_THROWS_WITH(pipeline.sink("two", numbers, dawdle), ContainsSubstring("fan_out"));
  CHECK_THROWS_WITH(pipeline.sink("three", Stream<int>(), dawdle), ContainsSubstring("not a stream of this pipeline"));
  CHECK_THROWS_WITH(pipeline.run(), ContainsSubstring("adding 'two' failed"));
}

TEST_CASE("a pipeline runs once") {
  Pipeline pipeline;
  pipeline.sink("end", count_to(pipeline, 3), dawdle);
  CHECK(pipeline.run().stages.size() == 2);
  CHECK_THROWS_WITH(pipeline.run(), ContainsSubstring("has already run"));
}

TEST_CASE("with no recorder a pipeline names the stage that items queue for") {
  const std::string slow = GENERATE("count", "middle", "end");
  const auto work_of = [&](const char* name) {
    return [pause = slow == name ? 3ms : 0ms](int item) { return std::this_thread::sleep_for(pause), item; };
  };
  Pipeline pipeline;
  const auto source = pipeline.source(
      "count",
      [work = work_of("count"), next = 0]() mutable { return next < 60 ? std::optional(work(next++)) : std::nullopt; },
      {.capacity = 4});
  pipeline.sink("end", pipeline.stage("middle", source, work_of("middle"), {.capacity = 4}), work_of("end"));
  const Attribution attribution = pipeline.run();
  CHECK(attribution.bottleneck == slow);
  CHECK(attribution[slow].stall_ms_per_item > 2);
  CHECK(to_string(attribution).starts_with(slow + " is the bottleneck"));
}

TEST_CASE("an empty stream ends every stage and blames none") {
  Pipeline pipeline;
  pipeline.sink("end", pipeline.batch("batch", count_to(pipeline, 0), 4),
                [](const auto&) { throw std::logic_error("no item"); });
  CHECK(pipeline.run().bottleneck.empty());
}

TEST_CASE("whoever fills an input slowly sets the pace") {
  stallwatch::Channel<int> channel(4);
  const std::jthread feeder([&] {
    for (int item = 0; item < 40; ++item) channel.put((std::this_thread::sleep_for(3ms), item));
    channel.close();
  });
  Pipeline pipeline;
  pipeline.sink("end", pipeline.stage("work", pipeline.input(channel), [](int item) { return item; }), [](int) {});
  const Attribution attribution = pipeline.run();
  CHECK(attribution.bottleneck == "the input of work");
  CHECK(attribution.stages.size() == 2);
}

TEST_CASE("a join that can never go on throws, and one that only waits does not") {
  const bool drops = GENERATE(true, false);
  Pipeline pipeline;
  const auto [left, right] = pipeline.fan_out<2>("fan", count_to(pipeline, 1000));
  const auto kept = pipeline.filter("keep", left, [&](int item) {
    if (!drops && item == 500) std::this_thread::sleep_for(1200ms);
    return !drops || item % 2 == 0;
  });
  pipeline.sink("end", pipeline.join("join", kept, right), [](const auto&) {});
  if (drops) {
    CHECK_THROWS_WITH(pipeline.run(), ContainsSubstring("stuck at a join") && ContainsSubstring("'fan' to 'join'"));
  } else {
    CHECK(pipeline.run()["end"].items == 1000);
  }
}

TEST_CASE("a result does not wait for the rest of a chunk that turns out to be slow") {
  std::atomic<int> arrived = 0;
  int most_held = 0;
  Pipeline pipeline;
  const auto worked = pipeline.stage("work", count_to(pipeline, 2020), [&](int item) {
    if (item < 2000) return item;
    std::this_thread::sleep_for(15ms);
    if (item > 2001) most_held = std::max(most_held, item - arrived);
    return item;
  });
  pipeline.sink("end", worked, [&](int) { ++arrived; });
  pipeline.run();
  CHECK(most_held <= 4);
}
