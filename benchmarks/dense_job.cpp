// dense_job EVENTS JITTER: writes spans, puts and gets, with up to JITTER turns of a loop between them.
#include <stallwatch/stallwatch.hpp>

#include <random>
#include <string>

int main(int argc, char** argv) {
  constexpr int kEventsPerItem = 6;
  if (argc != 3) return 2;
  const long long items = std::stoll(argv[1]) / kEventsPerItem;
  const auto jitter = static_cast<unsigned>(std::stoi(argv[2]));
  stallwatch::stage("dense");
  stallwatch::QueueProbe queue(64, "dense");
  std::minstd_rand random(1);
  const auto work = [&] {
    for (auto left = random() % jitter; left > 0; --left) asm volatile("");
  };
  for (long long item = 0; item < items; ++item) {
    const auto depth = static_cast<std::uint32_t>(random() % 4);
    {
      STALLWATCH_SPAN("decode");
      work();
    }
    work();
    queue.put(depth + 1);
    work();
    queue.get(depth);
    STALLWATCH_SPAN("infer");
    work();
  }
}
