// Reads rows from JSON lines, from a JSON array, and from Hugging Face's trainer_state.json.
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <format>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/logs/rows.hpp"
#include "import/logs/values.hpp"

namespace stallwatch::logs {
namespace {

// Turns each row's object into cells, joining nested keys with a slash. Lists inside a row are ignored.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how RapidJSON calls them
class Flattener : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Flattener> {
 public:
  // With `has_history`, the rows are the items of the top-level array or of "log_history". Otherwise the text is one
  // row.
  Flattener(Log& log, bool counts_rows, bool has_history)
      : log_(log), rows_(log, counts_rows), has_history_(has_history) {}

  rapidjson::ParseResult parse(std::string_view text) {
    constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag;
    prefixes_.clear();
    cells_.clear();
    lists_ = 0;
    rapidjson::MemoryStream stream(text.data(), text.size());
    const rapidjson::ParseResult result = reader_.Parse<kFlags>(stream, *this);
    if (result && !has_history_) rows_.add(cells_);
    return result;
  }

  bool Key(const char* text, rapidjson::SizeType size, bool) {
    key_.assign(prefixes_.back()).append(trim({text, size}));
    return true;
  }

  bool String(const char* text, rapidjson::SizeType size, bool) {
    const std::string_view value = trim({text, size});
    if (lists_ > 0 || prefixes_.empty() || value.empty()) return true;
    if (is_in_history_ && prefixes_.size() == 1) return true;
    if (has_history_ && !is_in_history_) {
      const auto number = parse_number(value);
      if (key_ == "max_steps" && number >= 1.0 && number < 1e15) log_.total_steps = static_cast<std::int64_t>(*number);
      return true;
    }
    if (columns_.size() > kMostRemembered) columns_.clear();
    auto known = columns_.find(key_);
    if (known == columns_.end()) known = columns_.emplace(key_, find_column(key_)).first;
    cells_.emplace_back(Cell{.name = key_, .column = known->second}).parse(value);
    return true;
  }

  bool StartObject() {
    const bool begins_a_row = prefixes_.empty() || (is_in_history_ && prefixes_.size() == 1);
    prefixes_.push_back(begins_a_row ? "" : key_ + '/');
    return is_shallow();
  }

  bool EndObject(rapidjson::SizeType) {
    prefixes_.pop_back();
    if (is_in_history_ && prefixes_.size() == 1) rows_.add(std::exchange(cells_, {}));
    return true;
  }

  bool StartArray() {
    const bool is_root = prefixes_.empty();
    const bool begins_history =
        has_history_ && !is_in_history_ && lists_ == 0 && (is_root || (prefixes_.size() == 1 && key_ == "log_history"));
    if (begins_history && is_root) prefixes_.emplace_back();
    is_in_history_ = is_in_history_ || begins_history;
    lists_ += begins_history ? 0 : 1;
    return is_shallow();
  }

  bool EndArray(rapidjson::SizeType) {
    is_in_history_ = is_in_history_ && lists_ > 0;
    lists_ -= lists_ > 0 ? 1 : 0;
    return true;
  }

 private:
  static constexpr std::size_t kDeepest = 64;
  static constexpr std::size_t kMostRemembered = 10'000;

  [[nodiscard]] bool is_shallow() const { return prefixes_.size() + lists_ < kDeepest; }

  Log& log_;
  Rows rows_;
  bool has_history_;
  bool is_in_history_ = false;
  std::size_t lists_ = 0;
  std::string key_;
  std::vector<std::string> prefixes_;
  std::vector<Cell> cells_;
  std::map<std::string, Column> columns_;
  rapidjson::Reader reader_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

class JsonLines : public Reader {
 public:
  JsonLines(Log& log, bool counts_rows) : log_(log), flattener_(log, counts_rows, false) {}

  std::size_t take(std::string_view bytes, bool is_last) override {
    // A data set in the same format may be huge, so the reader gives up early.
    constexpr int kMostLinesBeforeAPoint = 1000;
    const std::size_t whole = is_last ? bytes.size() : bytes.find_last_of("\r\n") + 1;
    for (const std::string_view line : split(bytes.substr(0, whole), "\r\n")) {
      if (trim(line).empty()) continue;
      if (flattener_.parse(line).IsError())
        ++log_.remarks[line.end() == bytes.end() ? "incomplete last lines skipped"
                                                 : "lines skipped for not being JSON"];
      if (log_.metrics.empty() && ++lines_before_a_point_ > kMostLinesBeforeAPoint) throw bad_input(kNoLogFields);
    }
    return whole;
  }

 private:
  Log& log_;
  Flattener flattener_;
  int lines_before_a_point_ = 0;
};

class JsonDocument : public Reader {
 public:
  JsonDocument(Log& log, bool counts_rows) : log_(log), counts_rows_(counts_rows) {}

  std::size_t take(std::string_view bytes, bool) override {
    if (const auto result = Flattener(log_, counts_rows_, true).parse(bytes); result.IsError())
      log_.remarks[std::format("truncated or invalid JSON at byte {}; the rest was skipped", result.Offset())];
    return bytes.size();
  }

 private:
  Log& log_;
  bool counts_rows_;
};

}  // namespace

std::unique_ptr<Reader> read_json_lines(Log& log, bool counts_rows) {
  return std::make_unique<JsonLines>(log, counts_rows);
}
std::unique_ptr<Reader> read_json_document(Log& log, bool counts_rows) {
  return std::make_unique<JsonDocument>(log, counts_rows);
}

}  // namespace stallwatch::logs
