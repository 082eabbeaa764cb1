#include <cmath>
#include <random>

#include "analysis/facts/steady.hpp"
#include "store/followed_summary.hpp"
#include "store/index.hpp"
#include "store/run_reader.hpp"
#include "store/summary_writer.hpp"
#include "support.hpp"
#include "system/files.hpp"

namespace stallwatch::testing {
namespace {

void catch_up(FollowedSummary& followed) {
  followed.poll();
  while (followed.read_figures() || followed.read_points()) {
  }
}

TEST_CASE("a curve keeps every extreme and count in bounded room, in any order") {
  std::mt19937_64 random(3);
  std::vector<std::pair<std::int64_t, double>> points;
  Curve curve(64);
  for (int made = 0; made < 5000; ++made) {
    const auto [step, value] = points.emplace_back(static_cast<std::int64_t>(random() % 100'000) - 500,
                                                   made % 97 == 0 ? NAN : static_cast<double>(random() % 1000));
    curve.add(step, value);
  }
  CHECK(curve.buckets().size() < 64);
  CHECK(curve.buckets().size() >= 32);
  CHECK(curve.count() == 5000);
  for (const Bucket& bucket : curve.buckets()) {
    Bucket truth;
    double sum = 0;
    for (const auto [step, value] : points) {
      if (step < bucket.first_step || step > bucket.last_step) continue;
      ++(std::isnan(value) ? truth.nonfinite : truth.finite);
      truth.min = std::fmin(truth.min, value);
      truth.max = std::fmax(truth.max, value);
      sum += std::isnan(value) ? 0 : value;
    }
    CHECK(std::tie(bucket.finite, bucket.nonfinite, bucket.min, bucket.max) ==
          std::tie(truth.finite, truth.nonfinite, truth.min, truth.max));
    CHECK(bucket.mean == Approx(sum / static_cast<double>(truth.finite)));
  }
}

TEST_CASE("a summary that is followed as it grows, or through its index, adds up to the whole") {
  const Scratch scratch;
  constexpr std::int64_t kIntervals = 6000;
  {
    SummaryWriter writer(scratch.path / "whole.summary");
    writer.write(RunStart{.name = "long"});
    for (std::int64_t at = 0; at < kIntervals; ++at) {
      const MetricPoint point{
          .name = "loss", .time_ns = at * kSecond, .step = at, .value = static_cast<double>(at % 7)};
      writer.write(Totals{.begin_ns = at * kSecond,
                          .end_ns = (at + 1) * kSecond,
                          .covered_ns = kSecond,
                          .job = {.steps = at},
                          .metrics = {totals_of(point)}});
      writer.write(std::vector{point});
    }
    writer.write(RunEnding{.wall_ns = kIntervals * kSecond, .exit_code = 0}, {});
  }
  const std::string bytes = read_file(scratch.path / "whole.summary").value_or("");
  const Totals truth = sum_of(read_run(scratch.path / "whole.summary").intervals);
  const auto check = [&](const FollowedSummary& followed) {
    CHECK(sum_of(followed.run().intervals) == truth);
    CHECK(followed.run().intervals.size() <= 200);
    CHECK(followed.run().intervals.back().covered_ns == kSecond);
    CHECK(followed.run().damaged_blocks == 0);
    CHECK(followed.run().ending);
    CHECK(followed.curves().at({"loss", kNoRank}).count() == kIntervals);
  };

  const auto path = scratch.write("growing.summary", "");
  FollowedSummary growing(path);
  std::minstd_rand random(5);
  for (std::size_t size = 0; size < bytes.size();) {
    const std::string piece = bytes.substr(size, random() % (random() % 4 == 0 ? 200'000 : 300));
    std::ofstream(path, std::ios::app | std::ios::binary) << piece;
    size += piece.size();
    catch_up(growing);
  }
  check(growing);
  FollowedSummary at_once(path);
  catch_up(at_once);
  check(at_once);

  write_index(path, open_to_read(path),
              {.run = at_once.run(), .curves = at_once.curves(), .points = {.offset = bytes.size()}});
  FollowedSummary indexed(path);
  indexed.poll();
  check(indexed);
  CHECK(indexed.curves().begin()->second.buckets() == at_once.curves().begin()->second.buckets());
  scratch.write("growing.summary", bytes.substr(0, 1000));
  CHECK(!read_index(path, open_to_read(path)));
}

}  // namespace
}  // namespace stallwatch::testing
