// Encodes stack samples as the payload of a block, and decodes them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "timeline/run.hpp"

namespace stallwatch {

class StackEncoder {
 public:
  void add(const StackSample& sample);
  [[nodiscard]] bool empty() const { return rows_.empty(); }
  [[nodiscard]] Nanos begin_ns() const { return rows_.front().time_ns; }
  [[nodiscard]] Nanos end_ns() const { return rows_.back().time_ns; }
  // Returns the payload of everything added so far, and resets the encoder.
  std::string finish();

  struct Row {
    Nanos time_ns = 0;
    std::int64_t pid = 0;
    std::int64_t tid = 0;
    std::string stage;
    Nanos weight_ns = 0;
    std::vector<std::int64_t> frames;
    std::int64_t rank = kNoRank;
  };

 private:
  std::map<Frame, std::int64_t> frame_ids_;
  std::vector<Row> rows_;
};

// Throws Malformed.
std::vector<StackSample> decode_stacks(std::string_view payload);

}  // namespace stallwatch
