#include "runs/settings.hpp"

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>
#include <format>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExample = R"(a line [job], and under it command = "python train.py")";

// Empty if it is neither a string nor a number.
std::string word_of(const toml::node& value) {
  if (value.is_integer()) return std::to_string(value.value_or(std::int64_t{0}));
  return value.is_floating_point() ? std::format("{}", value.value_or(0.0)) : value.value_or(std::string());
}

std::vector<std::string> words_of(const toml::node& value) {
  std::vector<std::string> words;
  if (!value.is_array()) return {word_of(value)};
  for (const toml::node& each : *value.as_array()) words.push_back(word_of(each));
  return words;
}

// Through a shell only if it needs one, so that the run is named after its script.
std::vector<std::string> command_of(const std::string& line) {
  const auto pieces = split(line, " ");
  std::vector<std::string> words(pieces.begin(), pieces.end());
  if (!words.empty() && !words.front().contains('=') && quote_for_shell(words) == join(words, " ")) return words;
  return {"sh", "-c", line};
}

Job read_job(const fs::path& path) {
  const toml::table settings = toml::parse_file(path.native());
  const toml::table* table = nullptr;
  for (const auto& [key, value] : settings) table = lowercase(key.str()) == "job" ? value.as_table() : table;
  if (table == nullptr) throw bad_input(std::format("{} names no job; add {}", path.string(), kExample));
  Job job{.folder = path.parent_path()};
  for (const auto& [key, value] : *table) {
    std::string name = lowercase(key.str());
    std::ranges::replace(name, '_', '-');
    const std::vector<std::string> words = words_of(value);
    const auto fault = [&](const char* what) {
      return bad_input(std::format("{}, line {}: {} {}", path.string(), value.source().begin.line, key.str(), what));
    };
    if (name == "kernels") {
      if (!value.is_boolean()) throw fault("takes true or false");
      if (value.value_or(false)) job.options.emplace_back("--kernels");
    } else if (!std::ranges::contains(split("command name price total-steps for without", " "), name)) {
      throw fault("is no setting; a job has command, name, price, total_steps, for, kernels and without");
    } else if (words.empty() || std::ranges::any_of(words, &std::string::empty)) {
      throw fault("takes a string, a number or a list");
    } else if (name == "command") {
      job.command = value.is_array() ? words : command_of(words.front());
    } else {
      job.options.push_back(std::format("--{}={}", name, join(words, ",")));
    }
  }
  if (job.command.empty()) throw bad_input(std::format("{} has no command; write {}", path.string(), kExample));
  return job;
}

}  // namespace

Job find_job(const fs::path& folder) {
  std::error_code unreadable;
  for (fs::path above = folder;; above = above.parent_path()) {
    if (const fs::path path = above / "stallwatch.toml"; fs::exists(path, unreadable)) {
      try {
        return read_job(path);
      } catch (const toml::parse_error& error) {
        throw bad_input(std::format("{}, line {}: {}; text goes in quotes", path.string(), error.source().begin.line,
                                    error.description()));
      }
    }
    if (above == above.parent_path())
      throw bad_input(std::format("there is no stallwatch.toml here; write one: {}", kExample));
  }
}

}  // namespace stallwatch
