// What a steward and its agent say to each other: a greeting, then requests and answers in turn. Each is its length and
// then CBOR, which carries any bytes, so that arguments arrive as typed and secrets touch no file or command line.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

namespace stallwatch::targets {

using Json = nlohmann::json;

// A login shell may print anything before it.
inline constexpr std::string_view kGreeting = "\nstallwatch agent 1\n";

inline constexpr std::size_t kLargestMessage = std::size_t{64} << 20;

inline std::string encode(const Json& message) {
  std::string bytes;
  Json::to_cbor(message, bytes);
  const std::uint64_t size = bytes.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + bytes;
}

// `read` gives up to that many bytes, and none at the end. Discarded if no whole message comes.
inline Json decode(const std::function<std::string(std::size_t)>& read) {
  const auto read_exactly = [&](std::size_t size) {
    std::string bytes;
    for (std::string more; bytes.size() < size && !(more = read(size - bytes.size())).empty();) bytes += more;
    return bytes;
  };
  std::uint64_t size = 0;
  read_exactly(sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  return Json::from_cbor(read_exactly(size <= kLargestMessage ? size : 0), true, false);
}

}  // namespace stallwatch::targets
