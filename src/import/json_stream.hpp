// A JSON file, gzipped or not, as a stream for RapidJSON.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace stallwatch {

class JsonStream {
 public:
  using Ch = char;
  // Gets the bytes unpacked so far. Returning false ends the text there.
  using Progress = std::function<bool(std::size_t)>;

  JsonStream(const std::filesystem::path& path, Progress progress)
      : file_(gzopen(path.c_str(), "rbe"), gzclose), progress_(std::move(progress)) {
    if (!file_) throw bad_input(system_failure("cannot read " + path.string()).what());
    gzbuffer(file_.get(), 1 << 16);
    refill();
    if (std::string_view(next_, end_).starts_with("\xef\xbb\xbf")) {
      for (int i = 0; i < 3; ++i) Take();
    }
  }

  [[nodiscard]] Ch Peek() const { return *next_; }
  Ch Take() {
    const Ch letter = *next_;
    if (++next_ >= end_) [[unlikely]]
      refill();
    return letter;
  }
  [[nodiscard]] std::size_t Tell() const { return before_ + static_cast<std::size_t>(next_ - buffer_.data()); }

  // For parsing in place, which is not done.
  static Ch* PutBegin() { return nullptr; }
  static void Put(Ch) {}
  static std::size_t PutEnd(Ch*) { return 0; }

  [[nodiscard]] bool has_ended() const { return end_ == buffer_.data(); }
  [[nodiscard]] bool is_packed() const { return gzdirect(file_.get()) == 0; }
  // What is wrong with the packing. Empty if nothing is.
  [[nodiscard]] std::string damage() const {
    return code_ == Z_OK          ? ""
           : code_ == Z_BUF_ERROR ? "the gzip stream is cut"
           : code_ == Z_ERRNO     ? "it cannot be read"
                                  : "the gzip stream is damaged";
  }

 private:
  [[gnu::noinline]] void refill() {
    before_ += static_cast<std::size_t>(end_ - buffer_.data());
    const int size =
        progress_(before_) ? gzread(file_.get(), buffer_.data(), static_cast<unsigned>(buffer_.size() - 1)) : 0;
    if (code_ == Z_OK) gzerror(file_.get(), &code_);
    next_ = buffer_.data();
    end_ = next_ + std::max(size, 0);
    *end_ = '\0';
  }

  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  Progress progress_;
  std::vector<char> buffer_ = std::vector<char>((1 << 17) + 1);
  char* next_ = buffer_.data();
  char* end_ = buffer_.data();
  std::size_t before_ = 0;
  int code_ = Z_OK;
};

}  // namespace stallwatch
