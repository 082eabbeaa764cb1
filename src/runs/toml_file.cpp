#include "runs/toml_file.hpp"

#include <algorithm>
#include <format>
#include <fstream>

#include "base/error.hpp"

namespace stallwatch {
namespace {

// Gives the line and the cause in terms that need no knowledge of TOML's grammar.
std::string explain(const toml::error_info& error) {
  std::size_t line = 1;
  for (const auto& [place, remark] : error.locations()) line = std::max(line, place.first_line_number());
  const std::string& title = error.title();
  return std::format(
      ", line {}: {}", line,
      title.contains("already")
          ? "this name is defined twice"
          : R"(invalid syntax. Write [NAME] or NAME = VALUE, with text and durations in quotes, such as "10m")");
}

}  // namespace

TomlTable read_toml(const std::filesystem::path& path) {
  constexpr std::size_t kMostBytes = 1 << 16;
  constexpr int kMostBrackets = 500;  // The parser recurses for each bracket.
  std::ifstream file(path);
  if (!file) throw system_failure("cannot read " + path.string());
  std::string text(kMostBytes + 1, 0);
  text.resize(static_cast<std::size_t>(file.read(text.data(), std::ssize(text)).gcount()));
  if (text.size() > kMostBytes || std::ranges::count(text, '[') + std::ranges::count(text, '{') > kMostBrackets)
    throw bad_input(std::format("{} is too large: the limit is {} KiB and {} brackets", path.string(), kMostBytes >> 10,
                                kMostBrackets));
  auto parsed = toml::try_parse_str<SortedKeys>(text);
  if (parsed.is_err()) throw bad_input(path.string() + explain(parsed.unwrap_err().front()));
  return std::move(parsed.unwrap().as_table());
}

}  // namespace stallwatch
