#include "timeline/blame.hpp"

#include <catch2/catch_test_macros.hpp>

#include "timeline/known_frames.hpp"

using namespace stallwatch;

namespace {

Frame installed(const std::string& file) { return {.file = "/env/lib/python3.12/site-packages/" + file}; }

// Innermost first, inside a server that `launcher` started.
std::string blamed_file(Stack stack, const Frame& launcher) {
  stack.insert(stack.end(), {installed("fastapi/routing.py"),
                             installed("uvicorn/protocols/http/h11_impl.py"),
                             {.file = "/env/lib/python3.12/asyncio/runners.py"},
                             installed("uvicorn/server.py"),
                             launcher});
  const Frame* own = blame(stack).own;
  return own != nullptr ? own->file : "";
}

}  // namespace

TEST_CASE("what started a server is not blamed for what its loop does") {
  for (const Frame& launcher : {installed("click/core.py"), Frame{.file = "/app/main.py", .function = "main"}}) {
    CHECK(blamed_file({}, launcher).empty());
    CHECK(blamed_file({{.file = "/app/routes.py"}}, launcher) == "/app/routes.py");
    CHECK(blamed_file({installed("numpy/linalg.py"), installed("shop/api.py")}, launcher).ends_with("shop/api.py"));
  }
}

TEST_CASE("the line that calls a Model is blamed, and none of its own") {
  CHECK(blamed_file({{.file = "/opt/stallwatch/models/model.py"}, {.file = "/app/routes.py"}}, {}) == "/app/routes.py");
}

TEST_CASE("a sample takes the name of its outermost known frame, and none while that file is imported") {
  const auto in = [](const std::string& file, const char* function) {
    return Frame{.file = installed(file).file, .function = function};
  };
  const Frame formatting = in("torch/fx/traceback.py", "format_stack");
  CHECK(find_known_frame({formatting, {.file = "/app/train.py"}}) == known_frame::kAnomalyDetection);
  CHECK(find_known_frame({formatting, in("torch/_dynamo/convert_frame.py", "_compile")}) == known_frame::kCompiling);
  CHECK(find_known_frame({in("torch/profiler/profiler.py", "<module>")}).empty());
}
