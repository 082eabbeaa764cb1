#include "system/files.hpp"

#include <fcntl.h>

#include <array>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace stallwatch {

std::optional<std::string> read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 8192> buffer;
  while (true) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size < 0) return std::nullopt;
    if (size == 0) return text;
    text.append(buffer.data(), static_cast<std::size_t>(size));
  }
}

std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key) {
  for (std::size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    if (at > 0 && text[at - 1] != '\n') continue;
    const auto words = split(text.substr(at, text.find('\n', at) - at), ": \t");
    if (words.size() >= 2 && words[0] == key) return parse_integer(words[1]);
  }
  return std::nullopt;
}

}  // namespace stallwatch
