#include "store/detail_codec.hpp"

#include <unordered_map>

#include "store/name_table.hpp"

namespace stallwatch {
namespace {

constexpr int kEventTable = 14;

// Writes a varint without branching on its length, which for delays is unpredictable. It may write one extra byte.
char* put_delay(char* out, std::uint64_t delay) {
  if (delay >= 1 << 14) [[unlikely]]
    return put_varint(out, delay);
  const std::uint64_t is_long = delay >= 0x80 ? 1 : 0;
  out[0] = static_cast<char>(delay | (is_long << 7));
  out[1] = static_cast<char>(delay >> 7);
  return out + 1 + is_long;
}

}  // namespace

template <>
struct Schema<DetailEncoder::Stretch> {
  using R = DetailEncoder::Stretch;
  static constexpr int id = 13;
  static constexpr std::tuple columns{&R::pid, &R::tid, &R::stage, &R::role, &R::first_ns, &R::events};
};

void DetailEncoder::add(const ThreadLabel& thread, std::span<const Event> events) {
  if (events.empty()) return;
  names_used_.resize(Names::kLimit);
  names_used_[thread.stage] = 1;
  stretches_.push_back({.pid = thread.id.pid,
                        .tid = thread.id.tid,
                        .stage = thread.stage,
                        .role = thread.role,
                        .first_ns = events.front().time,
                        .events = std::ssize(events)});
  begin_ns_ = events_ == 0 ? events.front().time : std::min(begin_ns_, events.front().time);
  end_ns_ = std::max(end_ns_, events.back().time);
  events_ += events.size();

  std::array<char*, 4> out{};
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    column.bytes.resize(std::max(column.bytes.size(), column.used + (events.size() * kLongestVarint)));
    out[i] = column.bytes.data() + column.used;
  }
  char* kinds = out[0];
  char* delays = out[1];
  char* subjects = out[2];
  char* args = out[3];
  std::uint8_t* names_used = names_used_.data();
  Nanos previous = events.front().time;
  for (const Event event : events) {
    *kinds++ = static_cast<char>(event.kind);  // Every kind is below 128, so it is its own varint.
    delays = put_delay(delays, static_cast<std::uint64_t>(event.time - previous));
    subjects = put_varint(subjects, event.subject);
    args = put_varint(args, event.arg);
    if (subject_is_name(event.kind)) names_used[event.subject] = 1;
    previous = event.time;
  }
  out = {kinds, delays, subjects, args};
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    columns_[i].used = static_cast<std::size_t>(out[i] - columns_[i].bytes.data());
  }
}

std::string DetailEncoder::finish() {
  CellWriter payload;
  payload.reserve(events_ * 6);
  put_names(payload, names_, names_used_);
  put_table(payload, stretches_);
  begin_table(payload, kEventTable, events_, columns_.size());
  for (Column& column : columns_) {
    payload.put(std::string_view(column.bytes.data(), column.used));
    column.used = 0;
  }
  names_used_.clear();
  stretches_.clear();
  events_ = 0;
  end_ns_ = 0;
  return payload.take();
}

std::vector<ThreadEvents> decode_detail(std::string_view payload, Names& names) {
  const Tables tables(payload);
  const Tables::Table* table = tables.find(kEventTable);
  if (table == nullptr || table->columns.size() < 4) throw Malformed();
  auto name_ids = read_names(tables, names);

  CellReader kinds(table->columns[0]);
  CellReader delays(table->columns[1]);
  CellReader subjects(table->columns[2]);
  CellReader args(table->columns[3]);
  std::vector<ThreadEvents> threads;
  for (const auto& stretch : tables.rows<DetailEncoder::Stretch>()) {
    const ThreadId id{.pid = static_cast<std::int32_t>(stretch.pid), .tid = static_cast<std::int32_t>(stretch.tid)};
    auto& events =
        threads.emplace_back(ThreadLabel{.id = id, .stage = name_ids[stretch.stage], .role = stretch.role}).events;
    auto time = static_cast<std::uint64_t>(stretch.first_ns);
    for (std::int64_t i = 0; i < stretch.events; ++i) {
      time += delays.varint();
      Event event{.time = static_cast<Nanos>(time)};
      kinds.get(event.kind);
      event.subject = static_cast<std::uint32_t>(subjects.varint());
      event.arg = static_cast<std::uint32_t>(args.varint());
      if (subject_is_name(event.kind)) event.subject = name_ids[event.subject];
      events.push_back(event);
    }
  }
  return threads;
}

}  // namespace stallwatch
