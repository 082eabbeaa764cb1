// The bytes are the records that a job writes in its ring.
#include <cstring>
#include "record/recorder.hpp"
#include "targets.hpp"

namespace stallwatch::fuzz {

void read_ring(std::string_view bytes, const std::filesystem::path& folder) {
  constexpr std::size_t kRecordsInATick = 64;
  const ArenaOwner arena;
  const Mapping ring(Descriptor(dup(arena.descriptor())), arena::ring_offset(0), arena::kRingBytes,
                     PROT_READ | PROT_WRITE);
  arena::Header& header = arena.header();
  header.rings_used = 1;
  header.rings[0].owner = getpid();
  for (std::size_t slot = 1; slot < 8; ++slot) {
    const std::string_view name = bytes.substr(std::min(bytes.size(), slot * 8), slot * 3);
    header.names[slot].size_plus_one = name.copy(header.names[slot].text.data(), name.size()) + 1;
  }
  {
    Journal journal(folder / "host.summary");
    journal.begin({});
    Recorder recorder(journal, &arena, monotonic_now(), {.activity = false, .gpus = false});
    const std::size_t count = std::min(bytes.size() / sizeof(arena::Record), arena::kRingRecords);
    for (std::size_t index = 0; index < count; ++index) {
      arena::Record& record = ring.as<arena::Record>()[index];
      std::memcpy(&record, &bytes[index * sizeof record], sizeof record);
      record.stamp += read_ticks(arena.uses_cycle_counter()) << 8;
      header.rings[0].head = index + 1;
      if ((index + 1) % kRecordsInATick == 0) recorder.tick();
    }
    journal.finish({.wall_ns = recorder.finish(), .exit_code = 0});
  }
  use_run(run_in(folder).value());
}
}  // namespace stallwatch::fuzz
