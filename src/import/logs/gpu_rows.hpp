// Reads the rows of `nvidia-smi --query-gpu=... --format=csv`, with or without its header and units.
#pragma once

#include "import/logs/log.hpp"

namespace stallwatch::logs {

using Texts = std::vector<std::string>;

class GpuRows {
 public:
  static bool is_header(const Texts& cells);
  // Returns whether this is a sample whose columns can be told apart by their units.
  static bool has_units(const Texts& cells);

  GpuRows(Log& log, char decimal_mark) : log_(log), decimal_mark_(decimal_mark) { log.is_of_gpus = true; }

  // Takes a header or a sample. Throws bad_input.
  void add(const Texts& cells);

 private:
  void guess_fields(const Texts& cells);
  [[nodiscard]] std::string_view text(const Texts& cells, std::string_view field) const;
  Nanos find_time(const Texts& cells);
  std::int64_t find_index(const Texts& cells, Nanos time);

  Log& log_;
  char decimal_mark_;
  Texts fields_;
  Texts ids_;
  std::map<std::int64_t, std::int64_t> samples_by_gpu_;
  Nanos last_time_ = kNoTime;
  std::int64_t last_index_ = 0;
};

}  // namespace stallwatch::logs
