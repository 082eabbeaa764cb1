// Accepts ranges from any vendor's marker stream.
#include <algorithm>
#include <span>

#include "events/clock.hpp"
#include "events/device.hpp"
#include "gpu/range_names.hpp"
#include "probe/attachment.hpp"
#include "probe/hook_api.hpp"

namespace stallwatch::gpu {

NameId intern_range(std::string_view domain, std::string_view name) {
  constexpr std::size_t kMostNumbered = arena::kNames / 4;
  constexpr std::size_t kMostAtAll = arena::kNames / 2;
  constexpr std::size_t kLongestDomain = 64;
  if (probe::attachment.header == nullptr) return kNoName;
  if (name.empty()) name = "(unnamed)";
  if (domain.empty()) {
    if (const NameId id = probe::intern_if_under(name.data(), name.size(), kMostNumbered)) return id;
  }
  std::array<char, arena::kNameBytes> text;
  std::size_t start = domain.copy(text.data(), kLongestDomain);
  if (start > 0) text[start++] = kDomainSeparator;
  std::size_t size = start + name.copy(text.data() + start, text.size() - start);
  if (const NameId id = probe::intern_if_under(text.data(), size, kMostNumbered)) return id;

  size = start;
  for (const char letter : name.substr(0, text.size() - start)) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!is_digit || size == start || text[size - 1] != '#') text[size++] = is_digit ? '#' : letter;
  }
  const NameId id = probe::intern_if_under(text.data(), size, kMostAtAll);
  return id != kNoName ? id : arena::kOverflowName;
}

}  // namespace stallwatch::gpu

stallwatch_name stallwatch_hook_intern_range(const char* text, std::size_t size) noexcept {
  return stallwatch::gpu::intern_range("", {text, size});
}

void stallwatch_markers(const stallwatch_marker* records, size_t count) noexcept {
  using namespace stallwatch;
  if (stallwatch_recording() == 0 || records == nullptr) return;
  const auto text = [](const char* given) { return given != nullptr ? given : ""; };
  for (const stallwatch_marker& marker : std::span(records, count)) {
    const bool is_named = marker.device < 0 && marker.is_end == 0;
    send_record(MarkerRecord{.id = marker.id,
                             .time = marker.timestamp != 0 ? marker.timestamp : read_clock(CLOCK_REALTIME),
                             .name = is_named ? gpu::intern_range(text(marker.domain), text(marker.name)) : kNoName,
                             .device = std::max(marker.device, kHost),
                             .is_end = marker.is_end,
                             .has_device_side = marker.has_device_side});
  }
}
