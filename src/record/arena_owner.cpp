#include "record/arena_owner.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <format>

#include "base/error.hpp"
#include "events/clock.hpp"
#include "system/machine.hpp"

namespace stallwatch {

ArenaOwner::ArenaOwner()
    : file_(memfd_create("stallwatch", MFD_CLOEXEC | MFD_ALLOW_SEALING)),
      uses_cycle_counter_(kHasCycleCounter && kernel_trusts_cycle_counter()) {
  // The file is sealed because the job would die of SIGBUS if it shrank.
  if (!file_ || fchmod(file_.get(), 0600) != 0 || ftruncate(file_.get(), kSecretsOffset + sizeof(SharedSecrets)) != 0 ||
      fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw system_failure("cannot create shared memory");
  }
  header_ = Mapping(file_, 0, arena::kHeaderBytes, PROT_READ | PROT_WRITE);
  secrets_ = Mapping(file_, kSecretsOffset, sizeof(SharedSecrets), PROT_READ);
  if (!header_ || !secrets_) throw system_failure("cannot map shared memory");
  struct stat space{};
  stat("/proc/self/ns/pid", &space);
  header().magic = arena::kMagic;
  header().pid_namespace = space.st_ino;
  header().uses_cycle_counter = uses_cycle_counter_ ? 1 : 0;
}

void ArenaOwner::forget_records() const {
  for (arena::Ring& ring : header().rings) {
    if (ring.owner.load() == 0) continue;
    ring.tail = ring.head.load();
    ring.dropped = 0;
  }
  header().hook_ns = 0;
}

std::string ArenaOwner::address(int holder_pid) const {
  struct stat file{};
  fstat(file_.get(), &file);
  return std::format("{}:/proc/{}/fd/{}", file.st_ino, holder_pid, file_.get());
}

Mapping ArenaOwner::map_ring(std::size_t index) const {
  return {file_, arena::ring_offset(index), arena::kRingBytes, PROT_READ};
}

void ArenaOwner::release(std::size_t index, std::uint64_t from, std::uint64_t to) const {
  while (from < to) {
    const std::uint64_t slot = from % arena::kRingRecords;
    const std::uint64_t records = std::min(to - from, arena::kRingRecords - slot);
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(arena::ring_offset(index) + (slot * sizeof(arena::Record))),
              static_cast<off_t>(records * sizeof(arena::Record)));
    from += records;
  }
}

}  // namespace stallwatch
