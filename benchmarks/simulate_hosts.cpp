// simulate_hosts SUMMARY FOLDER HOSTS MINUTES: a fleet's run, made of the steady half of one rank's real record.
#include <format>
#include <ranges>

#include "store/layout.hpp"
#include "store/run_reader.hpp"
#include "store/summary_writer.hpp"

namespace {

using namespace stallwatch;

constexpr std::int64_t kRanksOfAHost = 8;

template <class Row>
void give_to_each_rank(std::vector<Row>& rows, std::int64_t first) {
  for (Row row : std::exchange(rows, {})) {
    for (row.rank = first; row.rank < first + kRanksOfAHost; ++row.rank) rows.push_back(row);
  }
}

void write_host(const Run& real, const std::filesystem::path& folder, std::int64_t host, std::int64_t hosts,
                Nanos duration) {
  RunStart start = real.start;
  start.host = std::format("node{:04}", host);
  SummaryWriter writer(summary_path(folder, start.host));
  writer.write(start);
  Nanos now = 0;
  std::int64_t position = 0;
  for (std::size_t turn = 0; now < duration; ++turn) {
    const std::size_t quarter = real.intervals.size() / 4;
    Totals interval = real.intervals.at((2 * quarter) + (turn % quarter));
    interval.begin_ns = now;
    interval.end_ns = now += interval.covered_ns;
    RankTotals& rank = interval.ranks.at(0);
    std::vector<MetricPoint> points;
    for (MetricTotals& metric : interval.metrics) {
      for (std::int64_t step = 1; step <= metric.count; ++step)
        points.push_back({.name = metric.name, .time_ns = now, .step = position + step, .value = metric.last});
      metric.last_step = position + rank.steps;
    }
    rank.position = position += rank.steps;
    rank.ranks = hosts * kRanksOfAHost;
    rank.moved_at_ns = rank.stepped_at_ns = now;
    give_to_each_rank(interval.ranks, host * kRanksOfAHost);
    give_to_each_rank(interval.metrics, host * kRanksOfAHost);
    give_to_each_rank(interval.lines, host * kRanksOfAHost);
    give_to_each_rank(points, host * kRanksOfAHost);
    sort_rows(interval);
    writer.write(points);
    writer.write(interval);
  }
  writer.write(RunEnding{.wall_ns = now, .exit_code = 0}, {});
}

}  // namespace

int main(int count, char** words) {
  if (count != 5) return 2;
  const Run real = read_run(words[1]);
  const std::int64_t hosts = std::stoll(words[3]);
  for (std::int64_t host = 0; host < hosts; ++host)
    write_host(real, words[2], host, hosts, std::stoll(words[4]) * 60 * kSecond);
}
