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

#include "events/secrets.hpp"

namespace stallwatch::probe {

constinit Attachment attachment;

namespace {

// An in-memory file that another process holds open. Its address is copied, because the job may clear its environment.
class SharedFile {
 public:
  bool find(const char* variable) {
    const char* value = std::getenv(variable);
    if (value == nullptr) return false;
    char* rest = nullptr;
    inode_ = std::strtoull(value, &rest, 10);
    const std::size_t size = std::strlen(rest);
    if (*rest != ':' || size > path_.size()) return false;
    std::memcpy(path_.data(), rest + 1, size);
    return true;
  }

  [[nodiscard]] bool is_found() const { return path_.front() != 0; }

  [[nodiscard]] void* map(std::size_t offset, std::size_t size) const {
    struct stat file{};
    // Check before opening too, because opening someone else's pipe or terminal has side effects.
    if (stat(path_.data(), &file) != 0 || !is_ours(file)) return nullptr;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    void* mapping = MAP_FAILED;
    if (const int fd = open(path_.data(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK); fd >= 0) {
      if (fstat(fd, &file) == 0 && is_ours(file) && offset + size <= static_cast<std::size_t>(file.st_size)) {
        mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
      }
      close(fd);
    }
    pthread_setcancelstate(cancel_state, nullptr);
    if (mapping == MAP_FAILED) return nullptr;
    madvise(mapping, size, MADV_DONTDUMP);
    return mapping;
  }

 private:
  [[nodiscard]] bool is_ours(const struct stat& file) const {
    return S_ISREG(file.st_mode) && file.st_nlink == 0 && file.st_ino == inode_;
  }

  std::array<char, 64> path_{};
  std::uint64_t inode_ = 0;
};

constinit SharedFile arena_file;
constinit SharedFile capture_file;

void add_secret(const SharedFile& file, std::size_t offset, std::string_view entry) {
  auto* table = static_cast<SharedSecrets*>(file.is_found() ? file.map(offset, sizeof(SharedSecrets)) : nullptr);
  if (table == nullptr) return;
  table->add(entry);
  munmap(table, sizeof(SharedSecrets));
}

}  // namespace

void* map_arena(std::size_t offset, std::size_t size) { return arena_file.map(offset, size); }

void share_secrets(const char* only_name) {
  if (!arena_file.is_found() && !capture_file.is_found()) return;
  const char* list = std::getenv(kSecretsVariable);
  const std::size_t only_size = only_name != nullptr ? std::strlen(only_name) : 0;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (only_name != nullptr && (std::strncmp(*entry, only_name, only_size) != 0 || (*entry)[only_size] != '='))
      continue;
    const char* equals = std::strchr(*entry, '=');
    if (equals == nullptr ||
        !may_hold_secret({*entry, static_cast<std::size_t>(equals - *entry)}, equals + 1, list != nullptr ? list : ""))
      continue;
    add_secret(arena_file, kSecretsOffset, *entry);
    add_secret(capture_file, 0, *entry);
  }
}

bool attach() {
  capture_file.find(kCaptureVariable);
  arena_file.find(arena::kVariable);
  share_secrets(nullptr);  // The parent process may have added variables.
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
