// What a job says about its models. Each struct goes into a ring as data records, followed by its Kind.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "events/arena.hpp"
#include "events/event.hpp"

namespace stallwatch {

inline constexpr char kModelMark = '\x1e';

// What a job interns for a model. Only the recorder sees every process, so it is the one to make short names of these.
inline std::string model_key(std::string_view path, std::string_view variant) {
  constexpr std::size_t kLongestVariant = 40;
  const std::string key = kModelMark + std::string(variant.substr(0, kLongestVariant)) + kModelMark;
  return key + std::string(path.substr(path.size() - std::min(path.size(), arena::kNameBytes - key.size())));
}

// A figure that is not known is -1. Lists are names with commas between.
struct ModelRecord {
  static constexpr Kind kKind = Kind::model;
  Nanos load_ns = -1;
  Nanos first_run_ns = -1;
  NameId model = kNoName;
  NameId requested = kNoName;
  NameId in_use = kNoName;
  std::int32_t profiled_runs = 0;
  std::int32_t pool_threads = -1;
};

// As NodeFacts.
struct NodesRecord {
  static constexpr Kind kKind = Kind::model_nodes;
  Nanos time_ns = 0;
  std::int64_t bytes = 0;
  NameId model = kNoName;
  NameId provider = kNoName;
  NameId op = kNoName;
  NameId name = kNoName;
  std::int32_t count = 0;
  std::uint8_t is_trivial = 0;
};

}  // namespace stallwatch
