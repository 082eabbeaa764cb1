// The protocol between a supervisor and its agent: a greeting, then alternating requests and replies. Each message is a
// length followed by CBOR, which carries arbitrary bytes, so arguments arrive unchanged and secrets never touch a file
// or a command line.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

namespace stallwatch::targets {

using Json = nlohmann::json;

// A login shell may print anything before the greeting.
inline constexpr std::string_view kGreeting = "\nstallwatch agent 1\n";

inline constexpr std::size_t kLargestMessage = std::size_t{64} << 20;

inline std::string encode(const Json& message) {
  std::string bytes;
  Json::to_cbor(message, bytes);
  const std::uint64_t size = bytes.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + bytes;
}

// Reads one message. `read` returns up to the given number of bytes, and none at the end. An incomplete message gives a
// discarded value.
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
