#include <sys/syscall.h>

#include <random>

#include "analysis/analyze.hpp"
#include "record/job_environment.hpp"
#include "record/recorder.hpp"
#include "store/run_reader.hpp"
#include "support.hpp"

namespace stallwatch::testing {
namespace {

TEST_CASE_METHOD(Scratch, "the recorder survives whatever a job writes in its ring") {
  constexpr std::array kKinds{1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22,
                              29, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64, 64,
                              64, 64, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77, 78, 79, 80, 0,  255};
  const ArenaOwner arena;
  const Mapping ring(Descriptor(dup(arena.descriptor())), arena::ring_offset(0), arena::kRingBytes,
                     PROT_READ | PROT_WRITE);
  arena::Ring& shared = arena.header().rings[0];
  arena.header().rings_used = 1;
  shared.owner = getpid();
  std::mt19937_64 random(6);
  const auto number = [&] { return static_cast<std::uint32_t>(random() % 4 == 0 ? random() : random() % 8); };
  {
    Journal journal(path / "host.summary");
    Recorder recorder(journal, &arena, monotonic_now(), {.gpus = false});
    for (int round = 0; round < fuzz_rounds(100); ++round) {
      std::uint64_t head = shared.head;
      for (int i = 0; i < 500; ++i) {
        const std::uint64_t ticks = random() % 2 == 0 ? random() : read_ticks(arena.uses_cycle_counter());
        ring.as<arena::Record>()[head++ % arena::kRingRecords] = arena::Record::make(
            ticks, static_cast<Kind>(kKinds[random() % kKinds.size()]), arena::pack(number(), number()));
      }
      shared.head = round % 20 == 19 ? random() : head;
      arena.header().names[number() % 8].size_plus_one = number();
      recorder.tick();
    }
    journal.finish({.wall_ns = recorder.finish(), .exit_code = 0});
  }
  const Report report = analyze(read_run(path / "host.summary"));
  CHECK(report.quality.events > 1000);
  CHECK(report.quality.damaged_blocks == 0);
  CHECK(
      std::ranges::any_of(report.quality.unseen, [](const std::string& text) { return text.contains("overwritten"); }));
}

TEST_CASE("a stamp maps to the moment at which it was taken") {
  for (const bool counter : {false, kHasCycleCounter}) {
    const Nanos origin = monotonic_now();
    TickClock clock(counter, origin);
    usleep(2000);
    const Nanos before = monotonic_now() - origin;
    const auto record = arena::Record::make(read_ticks(counter), Kind::step, 0);
    const Nanos after = monotonic_now() - origin;
    usleep(2000);
    clock.advance();
    CHECK(clock.time_of(record.stamp) > before - kMillisecond);
    CHECK(clock.time_of(record.stamp) < after + kMillisecond);
  }
}

TEST_CASE("a read waits for whatever its descriptor leads to") {
  CHECK(classify_system_call(SYS_read, "/data/shard") == Activity::disk);
  CHECK(classify_system_call(SYS_read, "socket:[1]") == Activity::network);
  CHECK(classify_system_call(SYS_write, "pipe:[1]") == Activity::pipe);
  CHECK(classify_system_call(SYS_futex, "") == Activity::thread);
}

TEST_CASE("the start-up folder goes first on PYTHONPATH, once, with no empty entry") {
  const auto path_after = [](const std::string& entry) { return job_environment({entry}, "", "", "/p", {}).front(); };
  CHECK(path_after("PYTHONPATH=") == "PYTHONPATH=/p/_boot");
  CHECK(path_after("PYTHONPATH=a:") == "PYTHONPATH=/p/_boot:a:");
  CHECK(path_after("PYTHONPATH=/p/_boot:a") == "PYTHONPATH=/p/_boot:a");
}

}  // namespace
}  // namespace stallwatch::testing
