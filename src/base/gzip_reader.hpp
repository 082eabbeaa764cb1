// Reads a plain or gzipped file in pieces, decompressing the next piece in the background.
#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace stallwatch {

class GzipReader {
 public:
  // Throws bad_input if the file cannot be opened.
  explicit GzipReader(const std::filesystem::path& path) : file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw bad_input(system_failure("cannot read " + path.string()).what());
    gzbuffer(file_.get(), 1 << 16);
    is_compressed_ = gzdirect(file_.get()) == 0;
    read_ahead();
  }

  // Returns the next piece, which is valid until the next call and empty at the end.
  std::span<const char> next() {
    if (!ahead_.valid()) return {};
    const auto [size, code] = ahead_.get();
    if (code_ == Z_OK) code_ = code;
    const std::span piece(buffers_[turn_].data(), static_cast<std::size_t>(std::max(size, 0)));
    turn_ = 1 - turn_;
    if (!piece.empty()) read_ahead();
    return piece;
  }

  [[nodiscard]] bool is_compressed() const { return is_compressed_; }
  // Describes the read or decompression error so far, or returns an empty string.
  [[nodiscard]] std::string damage() const {
    if (code_ == Z_OK) return "";
    return code_ == Z_BUF_ERROR ? "the gzip stream is truncated"
           : code_ == Z_ERRNO   ? "it cannot be read"
                                : "the gzip stream is damaged";
  }

 private:
  static constexpr unsigned kPiece = 1 << 18;

  void read_ahead() {
    ahead_ = std::async([file = file_.get(), into = buffers_[turn_].data()] {
      std::pair result{gzread(file, into, kPiece), Z_OK};
      gzerror(file, &result.second);
      return result;
    });
  }

  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  std::array<std::vector<char>, 2> buffers_{std::vector<char>(kPiece), std::vector<char>(kPiece)};
  std::size_t turn_ = 0;
  std::future<std::pair<int, int>> ahead_;
  int code_ = Z_OK;
  bool is_compressed_ = false;
};

}  // namespace stallwatch
