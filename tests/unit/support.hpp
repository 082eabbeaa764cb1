// Builders that the unit tests share.
#pragma once

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "timeline/run.hpp"

namespace stallwatch::testing {

using Catch::Approx;

class Scratch {
 public:
  Scratch() {
    std::string pattern = std::filesystem::temp_directory_path() / "stallwatch-XXXXXX";
    path = mkdtemp(pattern.data());
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path); }

  std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories((path / name).parent_path());
    std::ofstream(path / name, std::ios::binary) << bytes;
    return path / name;
  }

  std::filesystem::path path;
};

inline int fuzz_rounds(int usual) {
  const char* factor = std::getenv("STALLWATCH_FUZZ_ROUNDS");
  return usual * (factor != nullptr ? std::stoi(factor) : 1);
}

inline Nanos secs(double seconds) { return static_cast<Nanos>(seconds * kSecond); }

// One interval, described in seconds.
class Job {
 public:
  explicit Job(double wall_s = 10, std::int64_t cores = 8)
      : totals_{.end_ns = secs(wall_s), .covered_ns = secs(wall_s), .job = {.cores = cores}} {
    totals_.stages.reserve(100);
  }

  StageTotals& stage(const std::string& name, double cpu_s = 0, double starved_s = 0, double blocked_s = 0) {
    return totals_.stages.emplace_back(StageTotals{.name = name,
                                                   .replicas = 1,
                                                   .alive_ns = totals_.covered_ns,
                                                   .cpu_ns = secs(cpu_s),
                                                   .wait_ns = {secs(starved_s), secs(blocked_s)}});
  }

  // Of 100 places, so its mean depth is its fill in percent.
  ChannelTotals& channel(const std::string& from, const std::string& to, double fill_pct, std::int64_t items = 100) {
    const std::int64_t id = std::ssize(totals_.channels) + 1;
    if (!from.empty()) totals_.links.push_back({.channel = id, .stage = from, .puts = items});
    if (!to.empty()) totals_.links.push_back({.channel = id, .stage = to, .gets = items});
    return totals_.channels.emplace_back(ChannelTotals{.id = id,
                                                       .capacity = 100,
                                                       .end_ns = totals_.end_ns,
                                                       .item_ns = fill_pct * static_cast<double>(totals_.end_ns),
                                                       .nonempty_ns = fill_pct >= 1 ? totals_.end_ns : 0});
  }

  Totals& totals() {
    sort_rows(totals_);
    return totals_;
  }

  Run run() {
    return {.start = {.name = "job"},
            .ending = RunEnding{.wall_ns = totals_.end_ns, .exit_code = 0},
            .recorded_ns = totals_.end_ns,
            .intervals = {totals()}};
  }

 private:
  Totals totals_;
};

inline void saw(StageTotals& stage, Activity activity, double seconds) {
  stage.seen_ns[static_cast<std::size_t>(activity)] = secs(seconds);
}

}  // namespace stallwatch::testing
