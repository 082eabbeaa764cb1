#include "runs/title.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

namespace stallwatch {

std::string job_title(const std::vector<std::string>& command) {
  auto chosen =
      std::ranges::adjacent_find(command, [](const auto& a, const auto& b) { return a == "-m" && !b.empty(); });
  const bool is_python = std::filesystem::path(command.front()).filename().string().starts_with("python");
  const auto script = std::ranges::find_if(
      command, [](const std::string& word) { return word.ends_with(".py") && !word.contains(' '); });
  std::string title = is_python && chosen < script
                          ? *++chosen
                          : std::filesystem::path(script != command.end() ? *script : command.front()).stem().string();
  std::erase_if(title, [](unsigned char letter) {
    return std::isalnum(letter) == 0 && !std::string_view("_-.").contains(static_cast<char>(letter));
  });
  title.erase(0, title.find_first_not_of("-."));
  return title.empty() ? "run" : title.substr(0, 40);
}

}  // namespace stallwatch
