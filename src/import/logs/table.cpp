// Reads tables as loggers write them and as spreadsheets save them again.
#include <algorithm>
#include <cctype>
#include <format>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/logs/csv_record.hpp"
#include "import/logs/gpu_rows.hpp"
#include "import/logs/rows.hpp"
#include "import/logs/values.hpp"

namespace stallwatch::logs {
namespace {

constexpr std::array kSeparators{',', ';', '\t', '|'};

bool is_blank(const Texts& cells) { return std::ranges::all_of(cells, &std::string::empty); }
bool is_a_number(const std::string& cell) { return parse_number(cell) || parse_number(cell, ','); }

bool is_a_logs_header(const Texts& cells) {
  return std::ranges::none_of(cells, is_a_number) && std::ranges::any_of(cells, [](const std::string& cell) {
           return marks_a_log(cell, find_column(cell)) || is_fallback_counter(cell);
         });
}

// Recognizes labels such as "Total", "Grand total:" and "Average loss".
bool is_a_summary_label(std::string_view cell) {
  constexpr std::array kWords{"total",  "totals", "subtotal", "grand",   "sum",     "average", "avg",     "mean",
                              "median", "min",    "max",      "minimum", "maximum", "std",     "overall", "summary"};
  return std::ranges::contains(kWords, lowercase(cell.substr(0, cell.find_first_of(" :(."))));
}

struct Dialect {
  char separator = ',';
  char decimal_mark = '.';
  std::size_t header_offset = 0;
  std::size_t columns = 0;
  bool is_of_gpus = false;
};

char choose_decimal_mark(std::string_view rows, char separator) {
  std::string unclear;
  std::int64_t points = 0;
  std::int64_t commas = 0;
  for (Texts cells; !rows.empty();) {
    take_record(rows, separator, cells);
    for (const std::string& cell : cells) {
      const char mark = find_decimal_mark(cell);
      commas += mark == ',' ? 1 : 0;
      points += mark == '.' ? 1 : 0;
      if (mark == '?') unclear = cell;
    }
  }
  // Among decimal points, a cell such as "0,1" does not decide for the others.
  if (commas > 0 && (points == 0 || (separator != ',' && commas > points))) return ',';
  if (points > 0 || unclear.empty()) return '.';
  if (separator == ';') return ',';
  throw bad_input(std::format(
      "has the ambiguous number '{}': its comma may mark decimals or thousands; save the file with decimal points",
      unclear));
}

// A title may look like a header, but then the header follows it before any numbers do.
std::optional<Dialect> find_header(std::string_view head, char separator) {
  constexpr int kMostTitles = 50;
  std::optional<Dialect> found;
  std::string_view rest = head;
  Texts cells;
  for (int titles = 0; !rest.empty() && titles < kMostTitles;) {
    const std::size_t begin = head.size() - rest.size();
    take_record(rest, separator, cells);
    if (is_blank(cells)) continue;
    ++titles;
    const bool is_of_gpus = GpuRows::is_header(cells) || (!found && GpuRows::has_units(cells));
    if (is_of_gpus || is_a_logs_header(cells))
      found = {.separator = separator, .header_offset = begin, .columns = cells.size(), .is_of_gpus = is_of_gpus};
    if (found && (is_of_gpus || std::ranges::any_of(cells, is_a_number))) return found;
  }
  return std::nullopt;
}

class Table : public Reader {
 public:
  Table(Log& log, const Dialect& dialect, bool counts_rows) : log_(log), dialect_(dialect), rows_(log, counts_rows) {
    if (dialect.is_of_gpus) gpus_.emplace(log, dialect.decimal_mark);
  }

  std::size_t take(std::string_view bytes, bool is_last) override {
    std::string_view rest = bytes.substr(std::exchange(dialect_.header_offset, 0));
    while (!rest.empty()) {
      const std::size_t used = bytes.size() - rest.size();
      const bool is_whole = take_record(rest, dialect_.separator, cells_);
      if (!is_whole && !is_last) return used;
      if (is_blank(cells_)) continue;
      if (!is_whole && cells_.size() < dialect_.columns) {
        ++log_.remarks["incomplete last lines skipped"];
      } else if (is_a_summary_row()) {
        ++log_.remarks["rows of totals or averages skipped"];
      } else if (gpus_) {
        gpus_->add(cells_);
      } else {
        add_row();
      }
    }
    return bytes.size();
  }

 private:
  // Such a row starts with its label, or has it in a column of numbers. A column that always says "mean" is data.
  bool is_a_summary_row() {
    if (first_row_.empty()) {
      const auto has_a_digit = [](const std::string& cell) { return cell.find_first_of("0123456789") == 0; };
      if (std::ranges::any_of(cells_, has_a_digit)) first_row_ = cells_;
      return false;
    }
    const bool is_long = std::ranges::contains(header_, Column::value, &Cell::column);
    bool is_first = true;
    for (std::size_t at = 0; at < std::min(cells_.size(), first_row_.size()); ++at) {
      if (cells_[at].empty()) continue;
      const bool starts_row = std::exchange(is_first, false);
      if (std::isalpha(static_cast<unsigned char>(cells_[at].front())) == 0 || !is_a_summary_label(cells_[at]))
        continue;
      const bool names_a_metric = is_long && at < header_.size() && header_[at].column == Column::name;
      if (!names_a_metric && (starts_row ? !is_a_summary_label(first_row_[at]) : is_a_number(first_row_[at])))
        return !is_a_logs_header(cells_);
    }
    return false;
  }

  void read_header() {
    first_row_.clear();
    header_.clear();
    copies_.clear();
    for (const std::string& cell : cells_) {
      std::string name = cell;
      int& copies = copies_[cell];
      if (++copies > 1 && !cell.empty()) {
        while (!copies_.try_emplace(name = std::format("{} ({})", cell, copies), 1).second) ++copies;
      }
      header_.push_back({.name = name, .column = find_column(cell)});
    }
    const auto fallback = std::ranges::find_if(header_, is_fallback_counter, &Cell::name);
    if (fallback != header_.end() && std::ranges::none_of(header_, is_counter, &Cell::column))
      fallback->column = Column::step;
    dialect_.columns = std::ranges::find_last_if_not(cells_, &std::string::empty).begin() - cells_.begin() + 1;
  }

  void add_row() {
    constexpr std::size_t kMostColumns = 5000;
    if (cells_.size() > kMostColumns) throw bad_input(std::format("has over {} columns", kMostColumns));
    const auto is_a_name = [&](const std::string& cell) { return copies_.contains(cell); };
    if (is_a_logs_header(cells_) &&
        2 * std::ranges::count_if(cells_, is_a_name) >= std::ssize(header_) + (header_.size() == 2 ? 1 : 0))
      return read_header();
    const auto beyond = cells_.begin() + static_cast<std::ptrdiff_t>(std::min(dialect_.columns, cells_.size()));
    if (!std::all_of(beyond, cells_.end(), [](const std::string& cell) { return cell.empty(); })) {
      ++log_.remarks["rows skipped for having more cells than the header"];
      return;
    }
    row_.clear();
    for (std::size_t at = 0; at < std::min(cells_.size(), header_.size()); ++at) {
      constexpr std::array kMissing{"", "NA", "N/A", "n/a", "None", "null", "NULL", "-"};
      if (std::ranges::contains(kMissing, cells_[at])) continue;
      const bool has_own_comma = cells_[at].contains(',') && find_decimal_mark(cells_[at]) == ',';
      row_.emplace_back(header_[at]).parse(cells_[at], has_own_comma ? ',' : dialect_.decimal_mark);
    }
    rows_.add(row_);
  }

  Log& log_;
  Dialect dialect_;
  Rows rows_;
  std::optional<GpuRows> gpus_;
  std::vector<Cell> header_;
  std::map<std::string, int> copies_;  // This counts each name in the header.
  std::vector<Cell> row_;
  Texts cells_;
  Texts first_row_;
};

}  // namespace

std::unique_ptr<Reader> read_table(Log& log, std::string_view head, bool counts_rows) {
  std::optional<Dialect> best;
  for (const char separator : kSeparators) {
    const auto dialect = find_header(head, separator);
    if (dialect && (!best || dialect->columns > best->columns)) best = dialect;
  }
  if (!best) return nullptr;
  best->decimal_mark = choose_decimal_mark(head.substr(best->header_offset), best->separator);
  return std::make_unique<Table>(log, *best, counts_rows);
}

std::string explain_unreadable_table(std::string_view head) {
  Texts first;
  std::string_view rows;
  for (const char separator : kSeparators) {
    std::string_view rest = head;
    Texts cells;
    take_record(rest, separator, cells);
    if (cells.size() <= first.size()) continue;
    first = std::move(cells);
    rows = trim(rest);
  }
  if (is_a_logs_header(first) || GpuRows::is_header(first))
    return rows.empty() ? "has a header but no rows" : "has a header but no rows of numbers";
  if (std::ranges::any_of(first, is_a_number)) {
    const bool has_a_time =
        std::ranges::any_of(first, [](const std::string& cell) { return parse_timestamp(cell).has_value(); });
    return std::string("has no header; add a first line that names its columns, such as `step,loss`") +
           (has_a_time || head.substr(0, head.find('\n')).contains(", ")
                ? " or, for nvidia-smi, the fields that you gave to --query-gpu"
                : "");
  }
  if (first.size() < 2) return "is plain text, not CSV or JSON lines";
  constexpr std::size_t kLongestList = 120;
  const std::string names = join(first, ", ");
  return std::format("has no step, epoch or loss column (found: {}{}); rename its step column to `step`",
                     printable(names.substr(0, kLongestList)), names.size() > kLongestList ? "..." : "");
}

}  // namespace stallwatch::logs
