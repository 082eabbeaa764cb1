// tests/test_unit.py makes the models, in the folder that these run in.
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <future>
#include <stallwatch/model.hpp>

using namespace stallwatch;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Floats = std::vector<float>;

namespace {

template <class T>
void check_round_trip(const char* type) {
  const std::vector<T> given{1, 0, 1};
  const Outputs outputs = Model(std::string(type) + ".onnx").run(given);
  CHECK(outputs["y"].values<T>() == given);
  CHECK(outputs[0].floats() == Floats{1, 0, 1});
}

}  // namespace

TEST_CASE("a model describes itself, is listed, runs and unloads") {
  Model model("twice.onnx");
  const TensorInfo& input = model.info().inputs.at(0);
  CHECK(std::tuple(input.name, input.type, input.shape.at(0).name, input.shape.at(1).size) ==
        std::tuple("x", STALLWATCH_FLOAT32, "batch", 2));
  CHECK(model.info().providers.at(0).name == "CPUExecutionProvider");
  CHECK(model.info().steady_ms > 0);
  CHECK(loaded_models().size() == 1);
  const Outputs outputs = model.run({{"x", Floats{1, 2, 3, 4}}});
  model.unload();
  CHECK(outputs["y"].shape() == Shape{2, 2});
  CHECK(outputs["y"].values<float>() == Floats{2, 4, 6, 8});
  CHECK(loaded_models().empty());
  CHECK_THROWS_AS(model.run(Floats{1, 2}), NotLoaded);
}

TEST_CASE("tensors of every common type go through a model") {
  check_round_trip<bool>("bool");
  check_round_trip<std::int8_t>("int8");
  check_round_trip<std::uint8_t>("uint8");
  check_round_trip<std::int16_t>("int16");
  check_round_trip<std::int32_t>("int32");
  check_round_trip<std::int64_t>("int64");
  check_round_trip<std::uint64_t>("uint64");
  check_round_trip<double>("double");
  CHECK(Model("float16.onnx").run(Floats{1.5})[0].values<Float16>().at(0).bits == 0x3e00);
  CHECK(Model("bfloat16.onnx").run(std::vector<BFloat16>{{0x3fc0}})[0].floats() == Floats{1.5});
  const std::vector<std::string> texts{"naïve", std::string("a\0b", 3), ""};
  CHECK(Model("string.onnx").run(texts)[0].strings() == texts);
  CHECK(Model("string.onnx").run("one").text() == "one");
}

TEST_CASE("embeddings go in as rows and come out scaled to length one") {
  const auto embeddings = Model("twice.onnx").run(std::vector<Embedding>{{3, 4}, {0, 2}}).embeddings();
  REQUIRE(embeddings.size() == 2);
  CHECK_THAT(embeddings[0][0], WithinAbs(0.6, 1e-6));
  CHECK(embeddings[1] == Floats{0, 1});
}

TEST_CASE("an embedding leaves out the tokens under no mask and may be the first alone") {
  const Tensor tokens(Floats{1, 2, 3, 4, 90, 90}, Shape{1, 3, 2});
  CHECK(Outputs({{"tokens", tokens}}, {1, 1, 0}, {}).embedding(false) == Floats{2, 3});
  CHECK(Outputs({{"tokens", tokens}}, {1, 1, 0}, {.pools_first_token = true}).embedding(false) == Floats{1, 2});
}

TEST_CASE("scores are read as text, less repeats and blanks") {
  const Outputs outputs(
      {{"logits", Tensor(Floats{0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 1, 0}, Shape{1, 6, 3})}}, {}, {});
  CHECK(outputs.text({"<pad>", "a", "|"}) == "aa a");
}

TEST_CASE("audio takes the model's shape, and is refused at another rate") {
  const Model model("quieter.onnx");
  const Audio audio = model.run(Audio{{0.5, -1}, 16'000}).audio();
  CHECK(audio.samples == Floats{0.25, -0.5});
  CHECK(audio.sample_rate == 16'000);
  CHECK_THROWS_WITH(model.run(Audio{{0.5}, 44'100}), ContainsSubstring("16000 Hz") && ContainsSubstring("44100 Hz"));
}

TEST_CASE("each failure has its type") {
  CHECK_THROWS_AS(Model("absent.onnx"), NotFound);
  CHECK_THROWS_AS(Model("."), NotAFile);
  CHECK_THROWS_AS(Model("/proc/self/exe"), NotAModel);
  CHECK_THROWS_AS(Model("twice.onnx", {.provider = "cuda"}), ProviderUnavailable);
  CHECK_THROWS_AS(Model("never.onnx"), InferenceFailed);
  try {
    std::ignore = Model("twice.onnx").run(Tensor(std::vector{1, 2, 3}, Shape{1, 3}));
    FAIL("it ran");
  } catch (const WrongInput& error) {
    CHECK(std::tuple(error.name, error.expected, error.given) == std::tuple("x", "float32 [batch, 2]", "int32 [1, 3]"));
  }
}

TEST_CASE("threads load, run and unload the same model at once") {
  const auto use = [] {
    int right = 0;
    for (int round = 0; round < 10; ++round) {
      Model model("twice.onnx", {.threads = 1, .sessions = 2});
      const auto number = static_cast<float>(round);
      right += static_cast<int>(model.run(Floats{number, 1})[0].floats() == Floats{2 * number, 2});
      model.unload();
    }
    return right;
  };
  std::array<std::future<int>, 4> users;
  for (auto& user : users) user = std::async(std::launch::async, use);
  for (auto& user : users) CHECK(user.get() == 10);
}
