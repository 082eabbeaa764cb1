#include "timeline/blame.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>
#include <string_view>

namespace stallwatch {
namespace {

// Returns the package folder of a frame, such as ".../site-packages/torch", or nothing outside installed packages.
std::string_view package_of(const Frame& frame) {
  constexpr std::string_view kMarker = "-packages/";
  const std::string_view file = frame.file;
  if (!file.contains("/site-packages/") && !file.contains("/dist-packages/")) return {};
  return file.substr(0, file.find('/', file.rfind(kMarker) + kMarker.size()));
}

bool is_ours(const Frame& frame) {
  return frame.file.contains("/stallwatch/hooks/") || frame.file.contains("/stallwatch/_boot/") ||
         frame.file.contains("/stallwatch/settings/") || frame.file.contains("/stallwatch/trials/") ||
         frame.file.contains("/stallwatch/models/") || frame.file.ends_with("/stallwatch/__init__.py");
}

bool is_comprehension(const Frame& frame) { return frame.function == "<genexpr>" || frame.function.ends_with("comp>"); }

bool is_users(const Frame& frame) {
  const std::string_view file = frame.file;
  const bool is_pythons = file.contains("/lib/python3") || file.contains("/lib64/python3") ||
                          file.starts_with("<frozen") || file == "<shim>";
  const bool is_entry_point = file.contains("/bin/") && !file.ends_with(".py");
  return !is_pythons && !is_entry_point && !is_ours(frame) && package_of(frame).empty();
}

// Detects a call such as `YOLO(...).train()`, where the loop, the data and the model all belong to the package. A
// general framework runs the user's own code, so there the user's line is kept.
bool runs_the_whole_job(const Frame& called) {
  constexpr std::array kEntries{"train", "fit", "main", "run"};
  constexpr std::array kFrameworks{"/torch", "/transformers", "/lightning", "/pytorch_lightning",
                                   "/keras", "/onnxruntime"};
  const std::string_view package = package_of(called);
  return !package.empty() && !is_ours(called) && std::ranges::contains(kEntries, called.function) &&
         std::ranges::none_of(kFrameworks, [&](const char* name) { return package.ends_with(name); });
}

bool is_of_a_server(const Frame& frame) {
  constexpr std::array kServers{"/uvicorn", "/uvloop", "/starlette", "/fastapi", "/anyio", "/aiohttp"};
  const std::string_view package = package_of(frame);
  return std::ranges::any_of(kServers, [&](const char* name) { return package.ends_with(name); });
}

// Drops the frames that started a server's event loop, because they do not describe what the loop is doing.
std::span<const Frame> without_launcher(const Stack& stack) {
  if (std::ranges::none_of(stack, is_of_a_server)) return stack;
  return {stack.begin(), std::ranges::find_if(stack, [](const Frame& frame) {
            return frame.file.ends_with("/asyncio/runners.py") || frame.function == "run_forever";
          })};
}

}  // namespace

bool is_importing(const Stack& stack) {
  const auto is_import = [](const Frame& frame) { return frame.file.starts_with("<frozen importlib"); };
  const auto is_a_file_of_theirs = [](const Frame& frame) { return is_users(frame) && !frame.file.starts_with('<'); };
  return std::any_of(stack.begin(), std::ranges::find_if(stack, is_a_file_of_theirs), is_import);
}

std::string name_part(std::string_view file, std::int64_t line, std::string_view function) {
  if (file.empty()) return "other";
  if (function != "<module>") return std::string(function);
  return std::string(file.substr(file.rfind('/') + 1)) + ':' + std::to_string(line);
}

Blame blame(const Stack& whole) {
  const auto stack = without_launcher(whole);
  // Code given with -c, and code that libraries generate, have no file to open.
  auto own = std::ranges::find_if(
      stack, [](const Frame& frame) { return is_users(frame) && !frame.file.starts_with("<string"); });
  if (own != stack.end() && own != stack.begin() && runs_the_whole_job(own[-1])) {
    own = std::ranges::find(stack, package_of(own[-1]), package_of);
  } else if (own == stack.end()) {
    const auto outermost = std::ranges::find_last_if(stack, [](const Frame& frame) {
      return !package_of(frame).empty() && !is_ours(frame) && !is_of_a_server(frame);
    });
    own = outermost.empty() ? std::ranges::find_if(stack, is_users)
                            : std::ranges::find(stack, package_of(outermost.front()), package_of);
  }
  if (own == stack.end()) return {};
  const auto inside = std::find_if_not(stack.begin(), own, is_ours);
  auto named = own;
  while (is_comprehension(*named) && named + 1 != stack.end() && named[1].file == own->file) ++named;
  return {.own = &*own, .function = named->function, .inside = inside != own ? &*inside : nullptr};
}

}  // namespace stallwatch
