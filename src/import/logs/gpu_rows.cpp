#include "import/logs/gpu_rows.hpp"

#include <algorithm>
#include <cmath>
#include <format>
#include <utility>

#include "analysis/facts/imported_logs.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "import/logs/columns.hpp"
#include "import/logs/values.hpp"

namespace stallwatch::logs {
namespace {

constexpr std::int64_t kMostGpus = 64;
constexpr std::array kCharted{"utilization.gpu", "utilization.memory", "memory.used",     "memory.free",
                              "power.draw",      "clocks.current.sm",  "temperature.gpu", "fan.speed"};

// Returns nvidia-smi's name for a heading: "Memory.Used [MiB]" and "memory_used" are both "memory.used".
std::string field_of(std::string_view cell) {
  const std::string name = lowercase(trim(cell.substr(0, cell.find_first_of("[("))));
  const Column column = find_column(name);
  if (column == Column::date || column == Column::time || name == "ts") return "timestamp";
  if (column == Column::elapsed) return "elapsed";
  if (name == "gpu" || name == "gpu_id" || name == "gpu_index") return "index";
  std::string dotted = name;
  std::ranges::replace_if(dotted, [](char letter) { return letter == '_' || letter == ' '; }, '.');
  return std::ranges::contains(kCharted, dotted) || dotted == "memory.total" ? dotted : name;
}

// A spreadsheet may put a no-break space between a number and its unit.
std::string with_plain_spaces(std::string_view cell) {
  std::string text(cell);
  for (const std::string_view space : {"\u00A0", "\u202F"}) {
    for (std::size_t at = 0; (at = text.find(space)) != std::string::npos;) text.replace(at, space.size(), " ");
  }
  return std::string(trim(text));
}

// Returns an empty string unless the cell is a number with a unit.
std::string unit_of(std::string_view cell) {
  const std::size_t digit = cell.find_last_of("0123456789");
  const std::string unit = digit != std::string_view::npos ? lowercase(with_plain_spaces(cell.substr(digit + 1))) : "";
  return unit == "%" || unit == "mib" || unit == "w" || unit == "mhz" ? unit : "";
}

std::optional<double> amount_of(std::string_view given, char decimal_mark) {
  const std::string text = with_plain_spaces(given);
  const std::string_view cell = trim(std::string_view(text).substr(0, text.size() - unit_of(text).size()));
  const auto amount = parse_number(cell, find_decimal_mark(cell) == ',' ? ',' : decimal_mark);
  return amount >= 0.0 && amount < 1e9 ? amount : std::nullopt;
}

}  // namespace

bool GpuRows::is_header(const Texts& cells) {
  const auto is_charted = [](const std::string& cell) { return std::ranges::contains(kCharted, field_of(cell)); };
  const auto is_of_training = [](const std::string& cell) { return marks_a_log(cell, Column::metric); };
  return std::ranges::any_of(cells, is_charted) && std::ranges::none_of(cells, is_of_training);
}

bool GpuRows::has_units(const Texts& cells) {
  // Other tools write percentages too, but only nvidia-smi puts a space before the sign.
  return std::ranges::any_of(cells, [](const std::string& cell) {
    return unit_of(cell) == "mib" || unit_of(cell) == "w" || (cell.ends_with(" %") && amount_of(cell, '.'));
  });
}

void GpuRows::guess_fields(const Texts& cells) {
  const auto amount = [&](std::size_t at) { return amount_of(cells[at], decimal_mark_); };
  std::optional<std::size_t> least_memory;
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const std::string unit = unit_of(cells[at]);
    std::string field = std::format("column {}", at + 1);
    if (unit == "%") field = std::ranges::contains(fields_, "utilization.gpu") ? field : "utilization.gpu";
    if (unit == "w") field = std::ranges::contains(fields_, "power.draw") ? field : "power.draw";
    if (unit == "mib" && (!least_memory || amount(at) < amount(*least_memory))) least_memory = at;
    if (at <= 1 && cells[at] == "0") field = "index";
    if (at <= 1 ? parse_timestamp(cells[at], decimal_mark_) : parse_date(cells[at])) field = "timestamp";
    if (cells[at].starts_with("GPU-")) field = "uuid";
    fields_.push_back(field);
  }
  if (least_memory) fields_[*least_memory] = "memory.used";
  log_.remarks["no header, so the columns were guessed from their units: " + join(fields_, ", ")];
}

std::string_view GpuRows::text(const Texts& cells, std::string_view field) const {
  const auto at = static_cast<std::size_t>(std::ranges::find(fields_, field) - fields_.begin());
  return at < std::min(fields_.size(), cells.size()) ? std::string_view(cells[at]) : "";
}

Nanos GpuRows::find_time(const Texts& cells) {
  const std::string_view stamp = text(cells, std::ranges::contains(fields_, "timestamp") ? "timestamp" : "elapsed");
  if (const auto time = parse_timestamp(stamp, decimal_mark_)) {
    log_.began_at = std::min(log_.began_at.value_or(*time), *time);
    return *time;
  }
  // A number that is too small for Unix time counts seconds from the start.
  if (const auto elapsed = amount_of(stamp, decimal_mark_); elapsed && !log_.began_at)
    return std::llround(*elapsed * 1e9);
  if (!stamp.empty()) ++log_.remarks[kUnclearTime];
  return kNoTime;
}

std::int64_t GpuRows::find_index(const Texts& cells, Nanos time) {
  constexpr Nanos kOneRound = 20 * kMillisecond;
  if (const auto index = amount_of(text(cells, "index"), decimal_mark_)) return std::llround(*index);
  for (const char* field : {"uuid", "pci.bus_id", "serial"}) {
    const std::string_view id = text(cells, field);
    if (id.empty() || id.contains("N/A")) continue;
    if (!std::ranges::contains(ids_, id)) ids_.emplace_back(id);
    return std::ranges::find(ids_, id) - ids_.begin();
  }
  // Rows that are close in time are different GPUs, unless a spreadsheet has rounded the times.
  const bool is_precise =
      time != kNoTime && text(cells, "timestamp").find_last_of(".,") + 4 == text(cells, "timestamp").size();
  const Nanos before = std::exchange(last_time_, time);
  return last_index_ = is_precise && time >= before && time - before < kOneRound ? last_index_ + 1 : 0;
}

void GpuRows::add(const Texts& cells) {
  if (is_header(cells)) {
    fields_.clear();
    for (const std::string& cell : cells) fields_.push_back(field_of(cell));
    return;
  }
  if (fields_.empty()) guess_fields(cells);
  const Nanos time = find_time(cells);
  const auto amount = [&](std::string_view field) { return amount_of(text(cells, field), decimal_mark_); };
  const auto is_charted = [&](const std::string& field) {
    return (std::ranges::contains(kCharted, field) || field.starts_with("column ")) && amount(field);
  };
  if (std::ranges::none_of(fields_, is_charted)) {
    ++log_.remarks["rows skipped for having no reading"];
    return;
  }
  const std::int64_t index = find_index(cells, time);
  if (index >= kMostGpus)
    throw bad_input(std::format("seems to have over {} GPUs; add `index` to --query-gpu", kMostGpus));
  const std::int64_t sample = samples_by_gpu_[index]++;
  for (const std::string& field : fields_) {
    if (is_charted(field))
      log_.add(std::format("gpu{}/{}", index, field),
               {.step = sample, .time = time, .value = amount(field).value_or(0)});
  }
  const auto scaled = [&](std::string_view field, double factor) {
    return amount(field).transform([&](double value) -> std::int64_t { return std::llround(value * factor); });
  };
  const std::string uuid(text(cells, "uuid"));
  const GpuTotals gpu{.uuid = uuid.starts_with("GPU-") ? uuid : std::format("{}{}", kNamelessGpu, index),
                      .name = valid_utf8(text(cells, "name")),
                      .index = index,
                      .is_surely_ours = 1,
                      .scope = amount("memory.used") ? VramScope::device_wide : VramScope::none,
                      .peak_vram_kib = scaled("memory.used", 1024),
                      .total_vram_kib = scaled("memory.total", 1024),
                      .utilization_pct = weighted(scaled("utilization.gpu", 1), 1),
                      .power_mw = weighted(scaled("power.draw", 1000), 1),
                      .clock_mhz = weighted(scaled("clocks.current.sm", 1), 1),
                      .power_limit_mw = scaled("power.limit", 1000),
                      .max_clock_mhz = scaled("clocks.max.sm", 1),
                      .highest_temperature_c = scaled("temperature.gpu", 1)};
  if (const auto [known, is_new] = log_.gpus.try_emplace(gpu.uuid, gpu); !is_new) merge(known->second, gpu);
}

}  // namespace stallwatch::logs
