// Pairs that many ranges, shuffled within batches and with 1% of their records missing. Prints the records a second.
#include <algorithm>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "events/clock.hpp"
#include "timeline/device/pairer.hpp"

int main(int, char** argv) {
  using namespace stallwatch;
  constexpr std::uint64_t kBatch = 4096;
  const std::uint64_t ranges = std::stoull(argv[1]);
  std::mt19937_64 random(1);
  Pairer pairer;
  std::vector<MarkerRecord> records;
  double count = 0;
  std::size_t sides = 0;
  Nanos spent = 0;
  for (std::uint64_t first = 0; first < ranges; first += kBatch) {
    records.clear();
    // The device's records come a batch late.
    for (std::uint64_t id = first; id < first + kBatch; ++id) {
      for (const int which : {0, 1, 2, 3}) {
        if (random() % 100 == 0) continue;
        records.push_back({.id = which < 2 ? id + kBatch : id,
                           .time = which,
                           .device = which < 2 ? kHost : 0,
                           .is_end = static_cast<std::uint8_t>(which % 2),
                           .has_device_side = 1});
      }
    }
    std::ranges::shuffle(records, random);
    const Nanos began = monotonic_now();
    for (const MarkerRecord& record : records) sides += pairer.add(1, record).size();
    spent += monotonic_now() - began;
    count += static_cast<double>(records.size());
  }
  std::printf("%.0f\n", count / static_cast<double>(spent) * kSecond);
  return sides > ranges * 19 / 10 ? 0 : 1;
}
