// Adapts text that arrives in pieces to RapidJSON's stream concept.
#pragma once

#include <rapidjson/reader.h>

#include <cstring>
#include <functional>
#include <span>
#include <string_view>

namespace stallwatch {

class JsonStream {
 public:
  using Ch = char;

  struct Source {
    // Takes the number of bytes read so far, and returns the next piece, or an empty one at the end.
    std::function<std::span<const char>(std::size_t)> next;
    std::size_t bytes = 0;
    bool has_ended = false;
  };

  explicit JsonStream(Source& source) : source_(&source) {
    take_piece();
    if (std::string_view(next_, end_).starts_with("\xef\xbb\xbf")) {
      for (int i = 0; i < 3; ++i) Take();
    }
  }

  [[nodiscard]] Ch Peek() const { return *next_; }
  [[gnu::always_inline]] Ch Take() {
    const Ch letter = *next_;
    if (++next_ == end_) [[unlikely]]
      take_piece();
    return letter;
  }
  [[nodiscard]] std::size_t Tell() const {
    return source_->bytes - (source_->has_ended ? 0 : static_cast<std::size_t>(end_ - next_));
  }

  // Takes the letters before the next quote, escape or control character, and leaves the piece's last one.
  [[gnu::always_inline]] std::string_view take_plain_letters() {
    const char* first = next_;
    while (next_ + 1 < end_ && *next_ != '"' && *next_ != '\\' && static_cast<unsigned char>(*next_) >= ' ') ++next_;
    return {first, next_};
  }

  // RapidJSON requires these for in-place parsing, which is not used.
  static Ch* PutBegin() { return nullptr; }
  static void Put(Ch) {}
  static std::size_t PutEnd(Ch*) { return 0; }

 private:
  // RapidJSON treats a zero byte as the end.
  [[gnu::noinline]] static std::span<const char> fetch(Source& source) {
    const auto piece = source.has_ended ? std::span<const char>{} : source.next(source.bytes);
    source.bytes += piece.size();
    source.has_ended = piece.empty();
    return piece.empty() ? std::span("", 1) : piece;
  }

  [[gnu::always_inline]] void take_piece() {
    const auto piece = fetch(*source_);
    next_ = piece.data();
    end_ = piece.data() + piece.size();
  }

  Source* source_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

// This overload replaces RapidJSON's own, which costs a call for each token.
[[gnu::always_inline]] inline void SkipWhitespace(JsonStream& stream) {
  while (stream.Peek() <= ' ' &&
         (stream.Peek() == ' ' || stream.Peek() == '\n' || stream.Peek() == '\r' || stream.Peek() == '\t'))
    stream.Take();
}

}  // namespace stallwatch

// RapidJSON calls this before each letter of a string, so that a stream can copy many of them at once.
template <>
template <>
inline void rapidjson::Reader::ScanCopyUnescapedString(stallwatch::JsonStream& is, StackStream<char>& os) {
  const std::string_view letters = is.take_plain_letters();
  if (!letters.empty()) std::memcpy(os.Push(static_cast<SizeType>(letters.size())), letters.data(), letters.size());
}

// Lets the parser work on a copy of the stream, which stays in registers.
template <>
struct rapidjson::StreamTraits<stallwatch::JsonStream> {
  static constexpr int copyOptimization = 1;
};
