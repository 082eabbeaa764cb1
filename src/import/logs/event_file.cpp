// Reads TensorBoard's event files. A record is a length, its checksum, an event and its checksum.
#include <bit>
#include <boost/crc.hpp>
#include <span>

#include "import/logs/log.hpp"
#include "import/logs/values.hpp"
#include "tensorboard.upb.h"

namespace stallwatch::logs {
namespace {

constexpr std::size_t kHeader = 12;
constexpr std::size_t kChecksum = 4;

template <class T>
T load(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// A masked CRC-32C follows the first `size` bytes.
bool has_valid_checksum(std::string_view bytes, std::size_t size) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), size);
  return std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8U ==
         load<std::uint32_t>(bytes.substr(size));
}

template <class T>
std::optional<double> only_value(const tb_Tensor* tensor, const T* (*list)(const tb_Tensor*, std::size_t*)) {
  const upb_StringView content = tb_Tensor_content(tensor);
  if (content.size == sizeof(T)) return static_cast<double>(load<T>({content.data, content.size}));
  std::size_t size = 0;
  const T* values = list(tensor, &size);
  return size == 1 ? std::optional(static_cast<double>(*values)) : std::nullopt;
}

std::optional<double> scalar_of(const tb_Value* value) {
  enum Type : std::uint8_t { kFloat = 1, kDouble = 2, kInt = 3, kLong = 9 };
  if (tb_Value_has_simple(value)) return tb_Value_simple(value);
  const tb_Tensor* tensor = tb_Value_tensor(value);
  if (tensor == nullptr) return std::nullopt;
  std::size_t dimensions = 0;
  if (const tb_Shape* shape = tb_Tensor_shape(tensor)) tb_Shape_dimensions(shape, &dimensions);
  switch (dimensions == 0 ? tb_Tensor_type(tensor) : 0) {
    case kFloat: return only_value(tensor, tb_Tensor_floats);
    case kDouble: return only_value(tensor, tb_Tensor_doubles);
    case kInt: return only_value(tensor, tb_Tensor_ints);
    case kLong: return only_value(tensor, tb_Tensor_longs);
    default: return std::nullopt;
  }
}

class EventFile : public Reader {
 public:
  explicit EventFile(Log& log) : log_(log) {}

  std::size_t take(std::string_view bytes, bool is_last) override {
    std::string_view rest = bytes;
    for (;;) {
      const std::size_t skipped = std::min<std::uint64_t>(to_skip_, rest.size());
      rest.remove_prefix(skipped);
      to_skip_ -= skipped;
      if (rest.size() < kHeader) break;
      if (!begins_an_event_file(rest)) {
        ++log_.remarks["corrupt bytes skipped"];
        rest.remove_prefix(1);
        continue;
      }
      const auto size = load<std::uint64_t>(rest);
      if (size > kLongestRecord / 2) {  // This is a graph or a video.
        to_skip_ = size + kHeader + kChecksum;
        continue;
      }
      if (rest.size() < kHeader + size + kChecksum) break;
      if (!add(rest.substr(kHeader), size)) ++log_.remarks["corrupt records skipped"];
      rest.remove_prefix(kHeader + size + kChecksum);
    }
    if (is_last && !rest.empty()) ++log_.remarks["incomplete last records skipped"];
    return bytes.size() - rest.size();
  }

 private:
  bool add(std::string_view record, std::size_t size) {
    constexpr int kSessionBegins = 1;
    const std::string_view body = record.substr(0, size);
    alignas(16) std::array<char, 4096> room;
    const std::unique_ptr<upb_Arena, decltype(&upb_Arena_Free)> arena(
        upb_Arena_Init(room.data(), room.size(), &upb_alloc_global), upb_Arena_Free);
    const tb_Event* event =
        tb_Event_parse_ex(body.data(), body.size(), nullptr, kUpb_DecodeOption_AliasString, arena.get());
    if (event == nullptr) return false;
    const std::int64_t step = std::clamp<std::int64_t>(tb_Event_step(event), 0, std::int64_t{1} << 60);
    const Nanos time = unix_time_from(tb_Event_time(event)).value_or(kNoTime);
    const tb_Session* session = tb_Event_session(event);
    std::size_t count = 0;
    const tb_Summary* summary = tb_Event_summary(event);
    const tb_Value* const* values = summary != nullptr ? tb_Summary_values(summary, &count) : nullptr;
    // Images and histograms are most of a file's bytes, and are not worth checking.
    if (session == nullptr &&
        std::none_of(values, values + count, [](const tb_Value* value) { return scalar_of(value).has_value(); }) &&
        size > room.size())
      return true;
    if (!has_valid_checksum(record, size)) return false;
    if (time != kNoTime) log_.began_at = std::min(log_.began_at.value_or(time), time);
    if (session != nullptr && tb_Session_status(session) == kSessionBegins) log_.forget_from(step);
    for (const tb_Value* value : std::span(values, count)) {
      const std::string_view tag(tb_Value_tag(value).data, tb_Value_tag(value).size);
      const auto scalar = scalar_of(value);
      const bool is_a_placeholder = tag == "hp_metric" && scalar == -1.0;
      if (scalar && !is_a_placeholder && !tag.starts_with("_hparams_/"))
        log_.add(tag, {.step = step, .time = time, .value = *scalar});
    }
    return true;
  }

  Log& log_;
  std::uint64_t to_skip_ = 0;
};

}  // namespace

bool begins_an_event_file(std::string_view head) {
  return head.size() >= kHeader && load<std::uint64_t>(head) < std::uint64_t{1} << 40 &&
         has_valid_checksum(head, sizeof(std::uint64_t));
}

std::unique_ptr<Reader> read_event_file(Log& log) { return std::make_unique<EventFile>(log); }

}  // namespace stallwatch::logs
