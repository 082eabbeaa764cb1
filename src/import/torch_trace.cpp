#include "import/torch_trace.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <format>
#include <unordered_map>

#include "base/gzip_reader.hpp"
#include "base/json_stream.hpp"
#include "base/microseconds.hpp"
#include "base/text.hpp"
#include "timeline/profile/shapes.hpp"

namespace stallwatch {
namespace {

constexpr std::size_t kDeepest = 64;
constexpr std::size_t kLongestValue = 16 << 20;
constexpr std::size_t kLongestName = 1000;
constexpr std::size_t kLongestCategory = 60;
constexpr Nanos kLongestEvent = 24 * 3600 * kSecond;
constexpr std::int64_t kMostDevices = 1024;
constexpr std::size_t kLongestInputs = 1 << 14;
constexpr std::string_view kModulePrefix = "nn.Module: ";

enum class Category : std::uint8_t { unknown, ignored, kernel, copy, fill, call, operation, annotation, python };

// The profiler renamed its categories in 2022, and both sets of names are here.
Category category_of(std::string_view text) {
  using Entry = std::pair<std::string_view, Category>;
  static constexpr auto kKnown = std::to_array<Entry>({{"cpu_op", Category::operation},
                                                       {"operator", Category::operation},
                                                       {"user_annotation", Category::annotation},
                                                       {"kernel", Category::kernel},
                                                       {"gpu_memcpy", Category::copy},
                                                       {"memcpy", Category::copy},
                                                       {"gpu_memset", Category::fill},
                                                       {"memset", Category::fill},
                                                       {"runtime", Category::call},
                                                       {"python_function", Category::python},
                                                       {"gpu_user_annotation", Category::ignored},
                                                       {"cuda_sync", Category::ignored},
                                                       {"cuda_event", Category::ignored},
                                                       {"cuda_profiler_range", Category::ignored},
                                                       {"overhead", Category::ignored},
                                                       {"trace", Category::ignored}});
  const std::string lower = lowercase(text);
  const auto* known = std::ranges::find(kKnown, lower, &Entry::first);
  if (known != kKnown.end()) return known->second;
  // Each vendor has its own, such as "cuda_runtime" and "xpu_driver".
  return lower.ends_with("_runtime") || lower.ends_with("_driver") ? Category::call : Category::unknown;
}

// Older traces give annotations the category of operators.
bool is_an_annotation(std::string_view name) { return name.contains('#') && !name.contains("::"); }

// Holds the fields of one event that are used, as text.
struct Fields {
  enum Index : std::uint8_t {
    ph,
    cat,
    name,
    pid,
    tid,
    ts,
    dur,
    device,
    stream,
    correlation,
    bytes,
    device_type,
    allocated,
    reserved,
    sequence,
    // The rest are lists with an entry for each input.
    shapes,
    older_shapes,
    types,
    values
  };
  static constexpr std::array<std::string_view, 19> kKeys{"ph",
                                                          "cat",
                                                          "name",
                                                          "pid",
                                                          "tid",
                                                          "ts",
                                                          "dur",
                                                          "device",
                                                          "stream",
                                                          "correlation",
                                                          "bytes",
                                                          "Device Type",
                                                          "Total Allocated",
                                                          "Total Reserved",
                                                          "Sequence number",
                                                          "Input Dims",
                                                          "Input dims",
                                                          "Input type",
                                                          "Concrete Inputs"};
  std::array<std::string, kKeys.size()> text;

  [[nodiscard]] std::optional<std::int64_t> number(Index field) const { return parse_integer(text[field]); }
};

class EventSink {
 public:
  EventSink(TorchTrace& result, Names& names) : result_(result), names_(names) {}

  void add(const Fields& event) {
    ++result_.events;
    if (event.text[Fields::name] == "[memory]" && event.number(Fields::device_type) == 1) {
      result_.peak_allocated_bytes =
          std::max(result_.peak_allocated_bytes, event.number(Fields::allocated).value_or(0));
      result_.peak_reserved_bytes = std::max(result_.peak_reserved_bytes, event.number(Fields::reserved).value_or(0));
    }
    if (event.text[Fields::ph] != "X") return;
    // Events of one category come in long runs.
    if (event.text[Fields::cat] != last_category_.first)
      last_category_ = {event.text[Fields::cat], category_of(event.text[Fields::cat])};
    const Category category = last_category_.second;
    if (category == Category::unknown) count_unknown(event.text[Fields::cat].substr(0, kLongestCategory));
    if (category == Category::unknown || category == Category::ignored) return;
    if (category == Category::python && !event.text[Fields::name].starts_with(kModulePrefix)) return;
    const auto begin = parse_microseconds(event.text[Fields::ts]);
    const auto duration = parse_microseconds(event.text[Fields::dur]);
    const bool is_usable = begin >= 0 && duration >= 0 && duration < kLongestEvent &&
                           add_timed(event, category, *begin, *begin + *duration);
    result_.unreadable_events += is_usable ? 0 : 1;
  }

 private:
  void count_unknown(const std::string& category) {
    constexpr std::size_t kMostCategories = 100;
    auto& counts = result_.unknown_categories;
    if (counts.size() < kMostCategories || counts.contains(category)) ++counts[category];
  }

  bool add_timed(const Fields& event, Category category, Nanos begin, Nanos end) {
    std::string_view text = event.text[Fields::name];
    const bool is_module = text.starts_with(kModulePrefix);
    const bool is_range = category == Category::annotation || text == kStepEdge ||
                          (category == Category::operation && is_an_annotation(text));
    if (is_module) text.remove_prefix(kModulePrefix.size());
    if (text.starts_with("ProfilerStep#")) text = "ProfilerStep";
    const NameId name = names_.intern(text.empty() ? "(unnamed)" : text.substr(0, kLongestName));
    const auto correlation = static_cast<std::uint32_t>(event.number(Fields::correlation).value_or(0));
    if (category == Category::call) {
      result_.trace.calls.push_back(
          {.begin = begin, .end = end, .name = name, .correlation = correlation, .thread = thread_of(event)});
    } else if (category >= Category::operation) {
      result_.trace.scopes.push_back(
          {.begin = begin,
           .end = end,
           .name = name,
           .thread = thread_of(event),
           .kind = is_module  ? ScopeKind::module
                   : is_range ? ScopeKind::range
                              : ScopeKind::operation,
           .inputs = inputs_of(event),
           .sequence = static_cast<std::int32_t>(event.number(Fields::sequence).value_or(-1))});
    } else {
      const auto device = event.number(Fields::device).or_else([&] { return event.number(Fields::pid); }).value_or(0);
      if (device < 0 || device >= kMostDevices) return false;
      const Work work = category == Category::kernel ? Work::kernel
                        : category == Category::fill ? Work::fill
                        : text.contains("HtoD")      ? Work::upload
                        : text.contains("DtoH")      ? Work::download
                                                     : Work::copy;
      result_.trace.work.push_back(
          {.begin = begin,
           .end = end,
           .bytes = std::clamp<std::int64_t>(event.number(Fields::bytes).value_or(0), 0, 1LL << 40),
           .name = name,
           .correlation = correlation,
           .stream = static_cast<std::uint32_t>(event.number(Fields::stream).value_or(0)),
           .device = static_cast<std::int16_t>(device),
           .work = work});
    }
    return true;
  }

  std::uint32_t inputs_of(const Fields& event) {
    const auto& text = event.text;
    if (text[Fields::shapes].empty() && text[Fields::older_shapes].empty()) return 0;
    key_.assign(text[Fields::shapes]).append(text[Fields::older_shapes]) += kBetweenFields;
    key_.append(text[Fields::types]) += kBetweenFields;
    key_.append(text[Fields::values]).resize(std::min(key_.size(), kLongestInputs));
    const auto [entry, is_new] = inputs_.try_emplace(key_, static_cast<std::uint32_t>(inputs_.size() + 1));
    if (is_new) result_.trace.inputs.push_back(key_);
    return entry->second;
  }

  // Threads are numbered in the order seen, because an id may be any text.
  std::int32_t thread_of(const Fields& event) {
    return threads_.try_emplace(event.text[Fields::tid], static_cast<std::int32_t>(threads_.size() + 1)).first->second;
  }

  TorchTrace& result_;
  Names& names_;
  std::pair<std::string, Category> last_category_;
  std::unordered_map<std::string, std::int32_t> threads_;
  std::unordered_map<std::string, std::uint32_t> inputs_;
  std::string key_;
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON finds them by name
class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  Handler(TorchTrace& result, Names& names) : result_(result), sink_(result, names) {}

  bool StartObject() {
    if (is_in_events() && depth_ == events_depth_) {
      for (std::string& field : event_.text) field.clear();
    }
    field_ = nullptr;
    return ++depth_ <= kDeepest;
  }

  bool EndObject(rapidjson::SizeType) {
    field_ = nullptr;
    if (--depth_ == events_depth_ && is_in_events()) sink_.add(event_);
    return true;
  }

  // The events may also be the whole file.
  bool StartArray() {
    if (depth_ == 0 || (depth_ == 1 && section_ == "traceEvents")) events_depth_ = depth_ + 1;
    if (!is_in_a_list()) field_ = nullptr;
    return ++depth_ <= kDeepest;
  }

  bool EndArray(rapidjson::SizeType) {
    if (is_in_a_list() && depth_ > events_depth_ + 3)
      *field_ += depth_ == events_depth_ + 4 ? kAfterInput : kAfterTensor;
    if (depth_-- == events_depth_) events_depth_ = 0;
    return true;
  }

  bool Key(const char* text, rapidjson::SizeType size, bool) {
    const std::string_view key(text, size);
    field_ = nullptr;
    if (!is_in_events()) {
      (depth_ == 1 ? section_ : key_) = key;
    } else if (depth_ <= events_depth_ + 2) {
      // The fields from `device` on are among the event's arguments.
      const bool is_argument = depth_ == events_depth_ + 2;
      const auto keys = is_argument ? std::span(Fields::kKeys).subspan(Fields::device)
                                    : std::span(Fields::kKeys).first(Fields::device);
      const auto is_key = [&](std::string_view each) { return each.size() == size && each[0] == *text && each == key; };
      if (const auto known = std::ranges::find_if(keys, is_key); known != keys.end())
        field_ = &event_.text[static_cast<std::size_t>(&*known - Fields::kKeys.data())];
    }
    return true;
  }

  // Numbers come here too.
  bool String(const char* text, rapidjson::SizeType size, bool) {
    ++values;
    if (is_in_a_list()) {
      field_->append(text, size) += depth_ == events_depth_ + 3 ? kAfterInput : kAfterSize;
    } else if (field_ != nullptr) {
      field_->assign(text, size);
    }
    if (!is_in_events()) read_header({text, size});
    return true;
  }

  [[nodiscard]] bool is_too_deep() const { return depth_ > kDeepest; }

  std::size_t values = 0;

 private:
  [[nodiscard]] bool is_in_a_list() const { return field_ != nullptr && field_ >= &event_.text[Fields::shapes]; }
  [[nodiscard]] bool is_in_events() const { return events_depth_ != 0; }

  void read_header(std::string_view value) {
    const auto number = parse_integer(value);
    const auto count = number >= 0 && number < (1 << 24) ? number : std::nullopt;
    if (depth_ == 1 && section_ == "baseTimeNanoseconds" && number > 0)
      result_.base_time_ns = std::min(*number, kLatestMicrosecond * kMicrosecond);
    if (depth_ == 1 && section_ == "host_name") result_.host = value.substr(0, kLongestName);
    if (depth_ == 2 && section_ == "distributedInfo" && key_ == "rank") result_.rank = count;
    if (depth_ == 2 && section_ == "distributedInfo" && key_ == "world_size") result_.ranks = count;
    if (depth_ != 3 || (section_ != "deviceProperties" && section_ != "computeProperties")) return;
    if (key_ == "id") device_ = count.value_or(0);
    if (key_ == "name" && device_ < kMostDevices) result_.device_names[device_] = value.substr(0, kLongestName);
  }

  TorchTrace& result_;
  EventSink sink_;
  Fields event_;
  std::string* field_ = nullptr;  // The next value goes here.
  std::size_t depth_ = 0;
  std::size_t events_depth_ = 0;  // This is 0 outside the list of events.
  std::string section_;
  std::string key_;
  std::int64_t device_ = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

// The profiler writes 0 for a time that it did not get. Only in a trace that counts from 0 is that a time.
void drop_timeless(TorchTrace& result) {
  Nanos first = INT64_MAX;
  result.trace.for_each_list([&](const auto& events) {
    for (const auto& event : events) first = event.begin > 0 ? std::min(first, event.begin) : first;
  });
  if (first < kLongestEvent / 24 || first == INT64_MAX) return;
  result.trace.for_each_list([&](auto& events) {
    result.unreadable_events +=
        static_cast<std::int64_t>(std::erase_if(events, [](const auto& event) { return event.begin == 0; }));
  });
}

}  // namespace

TorchTrace read_torch_trace(const std::filesystem::path& path, Names& names,
                            const std::function<void(std::size_t)>& progress) {
  TorchTrace result;
  Handler handler(result, names);
  // This holds the number of values read, and roughly where the last one ended.
  std::pair<std::size_t, std::size_t> last_value;
  bool is_too_long = false;
  GzipReader file(path);
  JsonStream::Source source{.next = [&](std::size_t bytes) {
    progress(bytes);
    if (handler.values != last_value.first) last_value = {handler.values, bytes};
    is_too_long = bytes - last_value.second > kLongestValue;
    return is_too_long ? std::span<const char>{} : file.next();
  }};
  JsonStream stream(source);
  constexpr unsigned kFlags =
      rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag | rapidjson::kParseTrailingCommasFlag;
  const rapidjson::ParseResult parsed = rapidjson::Reader().Parse<kFlags>(stream, handler);
  drop_timeless(result);
  const std::string damage = file.damage();
  if (parsed && damage.empty()) return result;
  const std::string why = is_too_long                                       ? "a value is longer than 16 MiB"
                          : handler.is_too_deep()                           ? "it nests deeper than 64 levels"
                          : !damage.empty() && (parsed || source.has_ended) ? damage
                          : source.has_ended ? "unexpected end of file"
                                             : lowercase(rapidjson::GetParseError_En(parsed.Code()));
  result.fault = std::format("at byte {}{}: {}", parsed || source.has_ended ? stream.Tell() : parsed.Offset(),
                             file.is_compressed() ? " of the unpacked text" : "",
                             std::string_view(why).substr(0, why.find_last_not_of('.') + 1));
  return result;
}

}  // namespace stallwatch
