#include "timeline/device/pairer.hpp"

#include <bit>
#include <utility>

namespace stallwatch {
namespace {

// A longer range must have its ends on two different clocks.
constexpr Nanos kLongest = 365LL * 24 * 3600 * kSecond;

}  // namespace

std::uint32_t& Pairer::bucket_of(std::uint64_t id, std::uint64_t owner) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return buckets_[(((id + (owner * kGoldenRatio)) * kGoldenRatio) >> 32) & (buckets_.size() - 1)];
}

std::uint32_t Pairer::open(std::uint64_t id, std::uint64_t owner) {
  if (free_ == 0 && entries_.size() > most_open_) {
    ++given_up_;
    close(entries_[0].newer);
  }
  if (free_ == 0) {
    free_ = static_cast<std::uint32_t>(entries_.size());
    entries_.emplace_back();
  }
  const std::uint32_t index = std::exchange(free_, entries_[free_].next);
  const std::uint32_t newest = std::exchange(entries_[0].older, index);
  entries_[index] = {.id = id, .owner = owner, .next = std::exchange(bucket_of(id, owner), index), .older = newest};
  entries_[newest].newer = index;
  return index;
}

void Pairer::close(std::uint32_t index) {
  Entry& entry = entries_[index];
  std::uint32_t* link = &bucket_of(entry.id, entry.owner);
  while (*link != index) link = &entries_[*link].next;
  *link = std::exchange(entry.next, std::exchange(free_, index));
  entries_[entry.older].newer = entry.newer;
  entries_[entry.newer].older = entry.older;
}

std::span<const Slice> Pairer::add(std::int32_t pid, const MarkerRecord& record) {
  if (buckets_.empty()) {
    buckets_.resize(std::bit_ceil(2 * most_open_));
    entries_.reserve(most_open_ + 1);
  }
  const std::uint64_t owner = (std::uint64_t{record.source} << 32) | static_cast<std::uint32_t>(pid);
  const bool is_on_device = record.device != kHost;
  const unsigned which = (is_on_device ? 2U : 0U) + (record.is_end != 0 ? 1U : 0U);
  std::uint32_t index = bucket_of(record.id, owner);
  while (index != 0 && (entries_[index].id != record.id || entries_[index].owner != owner))
    index = entries_[index].next;
  // The id is in use again, so the rest of its earlier range will never come.
  if (index != 0 && (entries_[index].seen & (1U << which)) != 0) {
    ++given_up_;
    close(std::exchange(index, 0));
  }
  if (index == 0) index = open(record.id, owner);

  Entry& entry = entries_[index];
  entry.times[which] = record.time;
  entry.seen |= 1U << which;
  entry.has_device_side = entry.has_device_side || is_on_device || record.has_device_side != 0;
  if (which == 0) entry.name = record.name;
  if (is_on_device) entry.device = record.device;

  std::size_t completed = 0;
  for (const std::size_t side : {0U, 1U}) {
    const unsigned needed = side == 0 ? 0b0011 : 0b1101;
    if ((entry.seen & needed) != needed || (entry.done & (1U << side)) != 0) continue;
    entry.done |= 1U << side;
    const Slice slice{.begin = entry.times[2 * side],
                      .end = entry.times[(2 * side) + 1],
                      .name = entry.name,
                      .pid = pid,
                      .device = side == 0 ? kHost : entry.device};
    const bool is_sound = slice.end >= slice.begin && slice.end - slice.begin < kLongest;
    entry.is_absurd = entry.is_absurd || !is_sound;
    if (is_sound) sides_[completed++] = slice;
  }
  if (entry.done == (entry.has_device_side ? 0b11 : 0b01)) {
    given_up_ += entry.is_absurd ? 1 : 0;
    close(index);
  }
  return std::span(sides_).first(completed);
}

void Pairer::give_up_the_rest() {
  for (; entries_[0].newer != 0; ++given_up_) close(entries_[0].newer);
}

std::int64_t Pairer::take_given_up() { return std::exchange(given_up_, 0); }

}  // namespace stallwatch
