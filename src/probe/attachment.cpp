#include "probe/attachment.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace stallwatch::probe {

constinit Attachment attachment;

namespace {

// Copied, because the job may clear its environment.
std::array<char, 64> arena_path;
std::uint64_t arena_inode;

bool is_arena(const struct stat& file) {
  return S_ISREG(file.st_mode) && file.st_nlink == 0 && file.st_ino == arena_inode;
}

bool read_variable() {
  const char* value = std::getenv(arena::kVariable);
  if (value == nullptr) return false;
  char* rest = nullptr;
  arena_inode = std::strtoull(value, &rest, 10);
  const std::size_t size = std::strlen(rest);
  if (*rest != ':' || size > arena_path.size()) return false;
  std::memcpy(arena_path.data(), rest + 1, size);
  return true;
}

}  // namespace

void* map_arena(std::size_t offset, std::size_t size) {
  struct stat file{};
  // Checked before opening too: opening a stranger's pipe or terminal has effects.
  if (stat(arena_path.data(), &file) != 0 || !is_arena(file)) return nullptr;
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  void* mapping = MAP_FAILED;
  if (const int fd = open(arena_path.data(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK); fd >= 0) {
    if (fstat(fd, &file) == 0 && is_arena(file) && offset + size <= static_cast<std::size_t>(file.st_size)) {
      mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
    }
    close(fd);
  }
  pthread_setcancelstate(cancel_state, nullptr);
  if (mapping == MAP_FAILED) return nullptr;
  madvise(mapping, size, MADV_DONTDUMP);
  return mapping;
}

bool attach() {
  if (!read_variable()) return false;
  auto* header = static_cast<arena::Header*>(map_arena(0, arena::kHeaderBytes));
  if (header == nullptr) return false;
  if (header->magic != arena::kMagic) {
    munmap(header, arena::kHeaderBytes);
    return false;
  }
  attachment = {.header = header, .uses_cycle_counter = header->uses_cycle_counter != 0, .pid = getpid()};
  return true;
}

bool recorder_knows_our_pid() {
  struct stat space{};
  return stat("/proc/self/ns/pid", &space) != 0 || space.st_ino == attachment.header->pid_namespace;
}

NameId intern(const char* text, std::size_t size) { return intern_if_under(text, size, SIZE_MAX); }

NameId intern_if_under(const char* text, std::size_t size, std::size_t most) {
  constexpr std::size_t kProbes = 64;
  size = std::min(size, arena::kNameBytes);
  const std::uint64_t hash = std::max<std::uint64_t>(XXH3_64bits(text, size), 1);
  for (std::size_t probe = 0; probe < kProbes; ++probe) {
    const std::size_t index = (hash + probe) % arena::kNames;
    if (index == kNoName) continue;
    arena::Name& slot = attachment.header->names[index];
    std::uint64_t held = slot.hash.load();
    if (held == 0 && attachment.header->names_used.load() >= most) return kNoName;
    if (held == 0 && slot.hash.compare_exchange_strong(held, hash)) {
      held = hash;
      ++attachment.header->names_used;
    }
    if (held != hash) continue;
    // Whoever finds the text unfinished writes the same bytes again, so nobody waits for a writer that may be dead.
    if (slot.size_plus_one.load(std::memory_order_acquire) == 0) {
      for (std::size_t i = 0; i < size; ++i) std::atomic_ref(slot.text[i]).store(text[i], std::memory_order_relaxed);
      slot.size_plus_one.store(static_cast<std::uint32_t>(size + 1), std::memory_order_release);
    }
    return static_cast<NameId>(index);
  }
  return arena::kOverflowName;
}

}  // namespace stallwatch::probe
