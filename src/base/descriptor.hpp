// Move-only owners of a file descriptor and of a memory mapping. Each converts to false if opening or mapping failed.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace stallwatch {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

  // Returns fewer bytes at the end of the file, and none if it cannot be read.
  [[nodiscard]] std::string read_at(std::size_t offset, std::size_t size) const {
    std::string bytes;
    bytes.resize_and_overwrite(size, [&](char* into, std::size_t) {
      return static_cast<std::size_t>(std::max<ssize_t>(pread(fd_, into, size, static_cast<off_t>(offset)), 0));
    });
    return bytes;
  }

 private:
  int fd_;
};

// This does not block waiting for a pipe's other end.
inline Descriptor open_to_read(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

class Mapping {
 public:
  Mapping() = default;
  Mapping(const Descriptor& file, std::size_t offset, std::size_t size, int protection) {
    void* data = mmap(nullptr, size, protection, MAP_SHARED, file.get(), static_cast<off_t>(offset));
    if (data == MAP_FAILED) return;
    data_ = data;
    size_ = size;
  }
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping() {
    if (data_ != nullptr) munmap(data_, size_);
  }

  template <class T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(data_);
  }
  [[nodiscard]] std::string_view bytes() const { return {as<const char>(), size_}; }
  explicit operator bool() const { return data_ != nullptr; }

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace stallwatch
