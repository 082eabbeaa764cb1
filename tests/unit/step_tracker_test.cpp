#include "steps/step_tracker.hpp"

#include <catch2/catch_test_macros.hpp>
#include <limits>
#include <map>

namespace stallwatch::steps {
namespace {

// Keeps what the tracker says, and answers its questions from fields that a test sets.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the tracker takes its host as a template argument.
struct ScriptHost : Host {
  Nanos time = 1;
  Caller thread = Caller::loop;
  std::int64_t version = 0;
  bool is_in_training_mode = true;
  bool has_dropped_gradients = false;

  Phase phase = Phase::startup;
  std::map<Phase, Nanos> spent;
  std::vector<Step> steps;
  std::map<Metric, std::vector<double>> values;
  std::vector<double> second_losses;

  [[nodiscard]] Nanos now() const { return time; }
  void enter(Phase next) { phase = next; }
  void move(Phase from, Phase to, Nanos moved) {
    spent[from] -= moved;
    spent[to] += moved;
  }
  void end_step(const Step& step) { steps.push_back(step); }
  void publish(const MetricPoint& point) {
    double sum = 0;
    for (const Reading& part : point.parts) sum += part.value;
    (point.optimizer == 1 ? values[point.metric] : second_losses).push_back(sum * point.factor);
  }
  [[nodiscard]] Caller caller() const { return thread; }
  [[nodiscard]] bool model_is_in_training_mode() const { return is_in_training_mode; }
  [[nodiscard]] bool gradients_were_dropped() const { return has_dropped_gradients; }
  [[nodiscard]] std::int64_t parameter_version() const { return version; }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

// Plays a loop in which a fetch takes 1 ns, a model's call 10, a backward pass 100 and an update 1,000.
struct Script {
  using Pass = StepTracker<ScriptHost>::Pass;

  ScriptHost host;
  StepTracker<ScriptHost> tracker{host};
  int divisors_found = 0;

  Script() {
    tracker.begin(true);
    tracker.set_has_optimizer(true);
  }

  void wait(Nanos duration) {
    host.spent[host.phase] += duration;
    host.time += duration;
  }

  Pass begin_pass(Identity dataset = 1, std::int64_t length = 0) {
    auto pass = std::make_shared<LoaderPass>();
    pass->dataset = dataset;
    pass->loader->length = length;
    tracker.begin_pass(*pass, true);
    return pass;
  }

  void fetch(const Pass& pass, const BatchSize& size = {.samples = 4}) {
    tracker.begin_fetch(pass);
    wait(1);
    tracker.end_fetch(*pass);
    tracker.add_batch(pass, size);
  }

  void run_out(const Pass& pass) {
    tracker.begin_fetch(pass);
    tracker.end_fetch(*pass);
    tracker.end_pass(pass);
  }

  void call(const ModelCall& call = {.with_gradients = true, .is_of_the_trained_model = true}) {
    tracker.phases().call_model(call);
    wait(10);
    tracker.phases().return_from_model();
  }

  auto reader(double loss, double divisor) {
    return [=, this](bool wants_divisor) {
      divisors_found += wants_divisor ? 1 : 0;
      return Loss{.reading = Reading{loss / divisor}, .divisor = wants_divisor ? std::optional(divisor) : std::nullopt};
    };
  }

  void backward(double loss = 1, double divisor = 1) {
    tracker.begin_backward({.loss = 7}, reader(loss, divisor));
    wait(100);
    tracker.end_backward(true);
  }

  void update(const Update& update = {.optimizer = 1}) {
    tracker.begin_update(update.optimizer);
    wait(1000);
    tracker.end_update(update);
  }

  void train(const Pass& pass, double loss = 1, double divisor = 1) {
    fetch(pass);
    call();
    backward(loss, divisor);
  }

  void compile(bool is_repeat) {
    tracker.begin_compile(is_repeat);
    wait(5);
    tracker.end_compile();
  }

  template <class Value>
  [[nodiscard]] std::vector<Value> each_step(Value (*read)(const Step&)) const {
    std::vector<Value> found;
    found.reserve(host.steps.size());
    for (const Step& step : host.steps) found.push_back(read(step));
    return found;
  }
  [[nodiscard]] std::vector<std::int64_t> samples() const {
    return each_step(+[](const Step& step) { return step.size.samples; });
  }
  [[nodiscard]] std::vector<bool> skips() const {
    return each_step(+[](const Step& step) { return step.skipped; });
  }
  std::vector<double>& losses() { return host.values[Metric::loss]; }
};

using Counts = std::vector<std::int64_t>;
using Values = std::vector<double>;
constexpr ModelCall kEvaluationCall{.in_training_mode = false, .is_of_the_trained_model = true};

TEST_CASE("a plain loop has a step for each update, and its phases add up to its time") {
  Script script;
  const auto pass = script.begin_pass(1, 2);
  for (const double loss : {3.0, 2.0}) {
    script.train(pass, loss);
    script.update({.optimizer = 1, .learning_rate = Reading{0.5}});
  }
  REQUIRE(script.samples() == Counts{4, 4});
  const Step& last = script.host.steps[1];
  CHECK((last.index == 2 && last.begin == 1112 && last.end == 2223));
  CHECK(script.losses() == Values{3, 2});
  CHECK(script.host.values[Metric::learning_rate] == Values{0.5, 0.5});
  CHECK(script.host.values[Metric::epoch] == Values{0.5, 1});
  CHECK(script.host.spent ==
        std::map<Phase, Nanos>{
            {Phase::input, 2}, {Phase::forward, 20}, {Phase::backward, 200}, {Phase::optimizer, 2000}});
}

TEST_CASE("accumulation gives the mean of the undivided losses, and seldom looks for the divisor") {
  Script script;
  const auto pass = script.begin_pass(1, 82);
  for (int batch = 1; batch <= 82; ++batch) {
    // The last step has two batches, and the script divides by that.
    script.train(pass, batch % 2 == 0 ? 2 : 4, batch > 80 ? 2 : 4);
    if (batch % 4 == 0 || batch == 82) script.update();
  }
  CHECK(script.losses() == Values(21, 3));
  CHECK((script.samples().front() == 16 && script.samples().back() == 8));
  CHECK(script.divisors_found == 9);
}

TEST_CASE("several passes over one batch add up, unless the first one's gradients were dropped") {
  for (const bool is_attack : {false, true}) {
    Script script;
    script.host.has_dropped_gradients = is_attack;
    script.train(script.begin_pass(), 1);
    script.backward(2);
    script.update();
    CHECK(script.losses() == Values{is_attack ? 2.0 : 3.0});
  }
}

TEST_CASE("optimizers that update in turn make one step, and each has its own loss") {
  Script script;
  const auto pass = script.begin_pass();
  for (int step = 0; step < 3; ++step) {
    script.train(pass, 1);
    script.update({.optimizer = 1});
    script.backward(2);
    script.update({.optimizer = 2});
  }
  CHECK(script.losses() == Values(3, 1));
  CHECK(script.host.second_losses == Values(3, 2));
}

TEST_CASE("a scaled loss is published as it was before, and a group with no update is a skipped step") {
  Script script;
  const auto pass = script.begin_pass();
  for (const bool overflows : {false, true}) {
    script.fetch(pass);
    script.tracker.scale_loss(script.reader(2, 1));
    script.tracker.loss().scaled_to(7);
    script.backward(65536);
    script.tracker.begin_update_group();
    if (!overflows) script.update();
    script.tracker.end_update_group(Update{.optimizer = 1, .skipped = !script.tracker.group_has_updated()});
  }
  CHECK(script.losses() == Values{2, 2});
  CHECK(script.skips() == std::vector{false, true});
}

TEST_CASE("a fused optimizer's overflow skips the step, or is passed on if it is still on the device") {
  Script script;
  for (const Reading overflow : {Reading{0}, Reading{1}, Reading{.value = 1, .ticket = 9}}) {
    script.backward();
    script.tracker.begin_update_group();
    script.update({.optimizer = 1, .overflow = overflow});
    script.tracker.end_update_group(Update{.optimizer = 1});
  }
  CHECK(script.skips() == std::vector{false, true, false});
  CHECK(script.host.values[Metric::overflow].size() == 1);
}

TEST_CASE("an optimizer that is called for each parameter group inside a group makes one step") {
  Script script;
  for (int step = 0; step < 2; ++step) {
    script.backward();
    script.tracker.begin_update_group();
    for (int group = 0; group < 3; ++group) script.update();
    script.tracker.end_update_group(Update{.optimizer = 2});
  }
  CHECK(script.host.steps.size() == 2);
  CHECK(script.host.spent[Phase::optimizer] == 6000);
}

TEST_CASE("a group that raises is no step, and leaves no phase open") {
  Script script;
  script.tracker.begin_update_group();
  script.tracker.begin_update(1);
  script.tracker.end_update_group(std::nullopt);
  CHECK((script.host.steps.empty() && script.host.phase == Phase::other));
}

TEST_CASE("updates on the autograd thread end the step with the backward pass, and keep their time") {
  Script script;
  script.tracker.begin_backward({.loss = 7}, script.reader(1, 1));
  script.host.thread = Caller::native;
  for (const Identity optimizer : {1U, 2U}) script.update({.optimizer = optimizer});
  script.wait(100);
  script.host.thread = Caller::loop;
  CHECK(script.host.steps.empty());
  script.tracker.end_backward(true);
  CHECK(script.host.steps.size() == 1);
  CHECK((script.host.spent[Phase::optimizer] == 2000 && script.host.spent[Phase::backward] == 100));
}

TEST_CASE("with no optimizer each backward pass is a step, and with no loader the model's input is its batch") {
  Script script;
  script.tracker.set_has_optimizer(false);
  script.tracker.set_model_input({.samples = 5});
  script.backward();
  script.tracker.begin_backward({.loss = 7, .accumulates = false}, script.reader(1, 1));
  script.tracker.end_backward(true);
  script.backward();
  CHECK(script.samples() == Counts{5, 5});
}

TEST_CASE("a compiled optimizer is seen by its parameters") {
  Script script;
  script.compile(false);
  for (int pass = 1; pass <= 6; ++pass) {
    script.backward();
    script.host.version += pass % 2 == 0 ? 1 : 0;
  }
  script.tracker.finish();
  CHECK(script.host.steps.size() == 3);
}

TEST_CASE("new code that is compiled in step after step counts as recompiling") {
  Script script;
  for (int step = 0; step < 6; ++step) {
    script.compile(false);
    script.backward();
    script.update();
  }
  CHECK((script.host.spent[Phase::compile] == 10 && script.host.spent[Phase::recompile] == 20));
  script.backward();
  script.update();
  script.compile(false);
  script.compile(true);
  CHECK((script.host.spent[Phase::compile] == 15 && script.host.spent[Phase::recompile] == 25));
}

TEST_CASE("batches that lead to no backward pass are an evaluation, with their loading and their mean loss") {
  Script script;
  const auto training = script.begin_pass();
  script.train(training);
  script.update();
  const auto held_out = script.begin_pass(2);
  for (const auto& [targets, loss] : {std::pair{3, 1.0}, {1, 5.0}}) {
    script.fetch(held_out);
    script.call(kEvaluationCall);
    script.tracker.add_loss_call({.function = 1, .targets = targets, .result = Reading{loss}});
  }
  script.run_out(held_out);
  script.train(training);
  script.update();
  CHECK((script.host.spent[Phase::evaluation] == 22 && script.host.spent[Phase::input] == 2));
  CHECK(script.samples() == Counts{4, 4});
  CHECK(script.host.values[Metric::eval_loss] == Values{2});
  CHECK(held_out->loader->use == BatchUse::evaluation);
}

TEST_CASE("rollouts are input, but a pass over a loader is still an evaluation") {
  Script script;
  script.tracker.phases().expect_rollouts();
  const auto learn = [&] {
    script.call();
    script.backward();
    script.update();
  };
  learn();
  for (int action = 0; action < 3; ++action) script.call(kEvaluationCall);
  learn();
  CHECK((script.host.spent[Phase::input] == 30 && script.host.spent[Phase::evaluation] == 0));
  const auto held_out = script.begin_pass(2);
  script.fetch(held_out);
  script.call(kEvaluationCall);
  script.run_out(held_out);
  learn();
  CHECK((script.host.spent[Phase::input] == 30 && script.host.spent[Phase::evaluation] == 11));
}

TEST_CASE("a job that trains from a loader evaluates in its environment") {
  Script script;
  script.tracker.phases().expect_rollouts();
  const auto training = script.begin_pass();
  for (int step = 0; step < 3; ++step) {
    script.train(training);
    script.update();
  }
  for (int action = 0; action < 3; ++action) script.call(kEvaluationCall);
  script.train(training);
  CHECK((script.host.spent[Phase::input] == 4 && script.host.spent[Phase::evaluation] == 30));
}

TEST_CASE("an evaluation with two loss functions has no loss") {
  Script script;
  script.tracker.enter(Phase::evaluation);
  for (const Identity function : {1U, 2U})
    script.tracker.add_loss_call({.function = function, .targets = 1, .result = Reading{1}});
  script.tracker.finish();
  CHECK(script.host.values.empty());
}

TEST_CASE("batches from two loaders go to one step, and replayed batches are taken to be like the last") {
  Script script;
  const auto first = script.begin_pass(1);
  const auto second = script.begin_pass(2);
  script.fetch(first, {.samples = 3});
  script.train(second);
  script.update();
  for (int step = 0; step < 3; ++step) {
    script.backward();
    script.update();
  }
  CHECK(script.samples() == Counts{7, 0, 14, 7});
}

TEST_CASE("a loss that is not finite is published even if the job leaves its step out") {
  Script script;
  script.backward();
  script.update();
  script.backward(std::numeric_limits<double>::infinity());
  script.backward();
  CHECK(script.losses() == Values{1, std::numeric_limits<double>::infinity()});
}

Array matrix_of(const std::vector<std::int64_t>& values) {
  Array array{.data = values.data(), .type = ElementType::int64};
  array.add_dimension(2, std::ssize(values) / 2);
  array.add_dimension(std::ssize(values) / 2, 1);
  return array;
}

TEST_CASE("padding is counted only on clear evidence") {
  const Counts ids{5, 0, 0, 0, 5, 6, 0, 0};
  const Padding expected{.positions = 5, .trimmable = 4};
  const Counts mask{1, 0, 0, 0, 1, 1, 0, 0};
  CHECK(padding_by_mask(matrix_of(ids), matrix_of(mask)) == expected);
  CHECK(padding_by_unnamed_mask(matrix_of(ids), matrix_of(mask)) == expected);
  CHECK(padding_by_id(matrix_of(ids), 0) == expected);
  CHECK(padding_by_labels(matrix_of(ids), matrix_of({5, -100, -100, -100, -100, 6, -100, -100})) == expected);

  const Counts full{5, 0, 7, 8, 5, 6, 7, 8};
  CHECK(padding_by_id(matrix_of(full), 0) == Padding{});
  CHECK_FALSE(padding_by_unnamed_mask(matrix_of(full), matrix_of({0, 0, 1, 1, 0, 0, 1, 1})));
  CHECK_FALSE(padding_by_labels(matrix_of(full), matrix_of({0, 7, 8, -100, 6, -100, -100, -100})));
  CHECK_FALSE(padding_by_mask(matrix_of(ids), matrix_of({0, -9, -9, -9, 0, 0, -9, -9})));
  CHECK_FALSE(padding_by_mask(matrix_of(ids), matrix_of({1, 0, 1, 1})));
}

}  // namespace
}  // namespace stallwatch::steps
