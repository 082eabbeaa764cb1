// Writes files that only their owner can read. Every function throws Error.
#pragma once

#include <cstdio>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace stallwatch {

inline Descriptor open_to_append(const std::filesystem::path& path, int flags = 0) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | flags, 0600));
  if (!file) throw system_failure("cannot write " + path.string());
  return file;
}

inline void write_all(const Descriptor& file, std::string_view bytes, const std::filesystem::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0) throw system_failure("cannot write " + path.string());
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

// Replaces a file atomically: a reader, or a restart after a crash, finds either the old file or the whole new one.
inline void replace_file(const std::filesystem::path& path, std::string_view bytes = "") {
  const std::filesystem::path draft = path.parent_path() / ('.' + path.filename().string() + std::to_string(getpid()));
  const Descriptor file = open_to_append(draft, O_TRUNC);
  write_all(file, bytes, path);
  if (fsync(file.get()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0)
    throw system_failure("cannot write " + path.string());
  fsync(open_to_read(path.parent_path()).get());
}

}  // namespace stallwatch
