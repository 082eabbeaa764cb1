#include "store/stack_codec.hpp"

#include "store/table.hpp"

namespace stallwatch {

template <>
struct Schema<Frame> {
  static constexpr int id = 16;
  static constexpr std::tuple columns{&Frame::file, &Frame::line, &Frame::function};
};

template <>
struct Schema<StackEncoder::Row> {
  using R = StackEncoder::Row;
  static constexpr int id = 17;
  static constexpr std::tuple columns{&R::time_ns, &R::pid, &R::tid, &R::stage, &R::weight_ns, &R::frames, &R::rank};
};

void StackEncoder::add(const StackSample& sample) {
  Row& row = rows_.emplace_back(sample.time_ns, sample.thread.pid, sample.thread.tid, sample.stage, sample.weight_ns);
  row.rank = sample.rank;
  for (const Frame& frame : sample.stack)
    row.frames.push_back(frame_ids_.try_emplace(frame, std::ssize(frame_ids_)).first->second);
}

std::string StackEncoder::finish() {
  std::vector<Frame> frames(frame_ids_.size());
  for (const auto& [frame, id] : frame_ids_) frames[static_cast<std::size_t>(id)] = frame;
  CellWriter payload;
  put_table(payload, frames);
  put_table(payload, rows_);
  *this = {};
  return payload.bytes();
}

std::vector<StackSample> decode_stacks(std::string_view payload) {
  const Tables tables(payload);
  const auto frames = tables.rows<Frame>();
  std::vector<StackSample> samples;
  for (const auto& row : tables.rows<StackEncoder::Row>()) {
    const ThreadId thread{.pid = static_cast<std::int32_t>(row.pid), .tid = static_cast<std::int32_t>(row.tid)};
    StackSample& sample = samples.emplace_back(row.time_ns, thread, row.stage, row.weight_ns);
    sample.rank = row.rank;
    for (const std::int64_t id : row.frames) {
      if (id < 0 || id >= std::ssize(frames)) throw Malformed();
      sample.stack.push_back(frames[static_cast<std::size_t>(id)]);
    }
  }
  return samples;
}

}  // namespace stallwatch
