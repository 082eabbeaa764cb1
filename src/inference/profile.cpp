#include "inference/profile.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <charconv>
#include <format>
#include <map>
#include <ranges>

#include "base/gzip_reader.hpp"
#include "base/json_stream.hpp"
#include "base/microseconds.hpp"
#include "base/text.hpp"

namespace stallwatch::inference {
namespace {

constexpr std::size_t kDeepest = 64;
constexpr std::size_t kLongestValue = 16 << 20;
constexpr std::size_t kLongestName = 200;
constexpr std::size_t kMostNodes = 200'000;
constexpr std::size_t kMostNamed = 24;
constexpr std::string_view kKernel = "_kernel_time";

// Exporters compute shapes with these operators.
bool is_arithmetic(std::string_view op) {
  constexpr std::string_view kOperators =
      "Abs Add And Cast Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor Gather Greater "
      "GreaterOrEqual Identity Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range Reciprocal ReduceMax ReduceMin "
      "ReduceProd ReduceSum Reshape Slice Split Sqrt Squeeze Sub Tile Transpose Unsqueeze Where";
  return std::ranges::contains(split(kOperators, " "), op);
}

// Repairs the JSON. The runtime writes one event per line, and does not escape the quotes in a node's name.
class JsonRepair {
 public:
  explicit JsonRepair(const std::filesystem::path& path) : file(path) {}

  std::span<const char> next() {
    repaired_.clear();
    while (repaired_.empty()) {
      const auto piece = file.next();
      pending_.append(piece.data(), piece.size());
      const bool waits_for_newline = !piece.empty() && pending_.size() < (1 << 20);
      const std::size_t whole = waits_for_newline ? pending_.rfind('\n') + 1 : pending_.size();
      for (const auto line :
           std::string_view(pending_).substr(0, whole) | std::views::chunk_by([](char a, char) { return a != '\n'; }))
        repair({line.begin(), line.end()});
      pending_.erase(0, whole);
      if (piece.empty()) break;
    }
    return repaired_;
  }

  GzipReader file;

 private:
  void repair(std::string_view line) {
    constexpr std::string_view kBefore = R"(,"name" :")";
    const std::size_t at = line.find(kBefore);
    const std::size_t end = line.find(R"(","args" : {)", at);
    if (end == std::string_view::npos || end < at + kBefore.size()) {
      repaired_ += line;
      return;
    }
    const std::size_t begin = at + kBefore.size();
    repaired_ += line.substr(0, begin);
    const std::string_view name = line.substr(begin, end - begin);
    for (std::size_t i = 0; i < name.size(); ++i) {
      // Later versions of the runtime do escape.
      if (name[i] == '\\' && i + 1 < name.size() && (name[i + 1] == '"' || name[i + 1] == '\\')) ++i;
      if (name[i] == '"' || name[i] == '\\') repaired_ += '\\';
      repaired_ += static_cast<unsigned char>(name[i]) < ' ' ? ' ' : name[i];
    }
    repaired_ += line.substr(end);
  }

  std::string pending_;
  std::string repaired_;
};

struct Fields {
  std::string name, ts, dur, tid, op_name, provider, output_size, activation_size, node_index;

  std::string* find(std::string_view key, bool is_argument) {
    if (!is_argument)
      return key == "name" ? &name : key == "ts" ? &ts : key == "dur" ? &dur : key == "tid" ? &tid : nullptr;
    if (key == "op_name") return &op_name;
    if (key == "provider") return &provider;
    if (key == "output_size") return &output_size;
    return key == "activation_size" ? &activation_size : key == "node_index" ? &node_index : nullptr;
  }
};

// A profile's times count from its own start.
std::optional<Nanos> time_in(std::string_view text) {
  constexpr Nanos kLongest = kSecond * 30 * 86400;
  const auto time = parse_microseconds(text);
  return time >= 0 && time < kLongest ? time : std::nullopt;
}

class Tally {
 public:
  Tally(Profile& profile, std::size_t skipped_runs) : profile_(profile), runs_to_skip_(skipped_runs) {}

  void add(const Fields& event) {
    const auto begin = time_in(event.ts);
    const auto duration = time_in(event.dur);
    if (!begin || !duration) return;
    ++profile_.events;
    const ProfiledRun span{.begin = *begin, .end = *begin + *duration, .thread = parse_integer(event.tid).value_or(0)};
    if (event.name.starts_with("model_loading") || event.name == "session_initialization") {
      profile_.load_ns = profile_.load_ns.value_or(0) + *duration;
    } else if (runs_to_skip_ > 0) {
      runs_to_skip_ -= event.name == "model_run" ? 1 : 0;
    } else if (event.name == "model_run") {
      profile_.runs.push_back(span);
      ended_.erase(span.thread);
    } else if (event.name.ends_with(kKernel) && !event.provider.empty()) {
      add_node(event, span);
    }
  }

  void finish() {
    std::vector<NodeFacts> nodes = nodes_ | std::views::values | std::ranges::to<std::vector>();
    std::ranges::stable_sort(nodes, std::greater{}, &NodeFacts::time_ns);
    const bool is_split =
        std::ranges::any_of(nodes, [](const NodeFacts& node) { return node.provider != kCpuProvider; });
    std::map<std::tuple<std::string, std::string, std::string, std::int64_t>, NodeFacts> groups;
    std::array<std::size_t, 2> named{};
    for (NodeFacts& node : nodes) {
      const bool is_notable = node.is_copy() || (is_split && node.provider == kCpuProvider && node.is_trivial == 0);
      if (!is_notable || ++named[node.is_copy() ? 1 : 0] > kMostNamed) node.name.clear();
      const auto [group, is_new] = groups.try_emplace({node.provider, node.op, node.name, node.is_trivial}, node);
      if (is_new) continue;
      ++group->second.count;
      group->second.time_ns += node.time_ns;
      group->second.bytes += node.bytes;
    }
    profile_.nodes = groups | std::views::values | std::ranges::to<std::vector>();
  }

 private:
  // A node that runs a subgraph is written after that subgraph's nodes, and its time includes theirs.
  Nanos own_time(const std::string& op, const ProfiledRun& span) {
    std::vector<ProfiledRun>& earlier = ended_[span.thread];
    Nanos time = span.end - span.begin;
    if (op == "If" || op == "Loop" || op == "Scan" || op.ends_with("Search")) {
      for (; !earlier.empty() && earlier.back().begin >= span.begin; earlier.pop_back())
        time -= earlier.back().end - earlier.back().begin;
    }
    earlier.push_back(span);
    return std::max<Nanos>(time, 0);
  }

  void add_node(const Fields& event, const ProfiledRun& span) {
    constexpr std::int64_t kShapeBytes = 256;
    std::string name = event.name.substr(0, std::min(event.name.size() - kKernel.size(), kLongestName));
    const std::string key = nodes_.size() < kMostNodes ? name + ' ' + event.node_index : "other";
    NodeFacts& node = nodes_[key];
    const auto bytes = [](const std::string& text) {
      return std::clamp<std::int64_t>(parse_integer(text).value_or(0), 0, 1LL << 40);
    };
    if (node.count == 0) {
      node = {.provider = event.provider.substr(0, kLongestName),
              .op = event.op_name.substr(0, kLongestName),
              .name = std::move(name),
              .count = 1};
      node.bytes = bytes(event.output_size);
      const bool is_small = !event.output_size.empty() && node.bytes + bytes(event.activation_size) <= kShapeBytes;
      node.is_trivial = (is_small && is_arithmetic(node.op)) || node.op == "Shape" || node.op == "Size" ? 1 : 0;
      // Such a provider runs a whole part of the graph as one node, under a generated name.
      if (node.op.starts_with(node.provider) || node.name.starts_with(node.provider)) node.op = "subgraph";
    }
    node.time_ns = std::min<Nanos>(node.time_ns + own_time(event.op_name, span), 1LL << 44);
  }

  Profile& profile_;
  std::size_t runs_to_skip_;
  std::map<std::string, NodeFacts> nodes_;
  std::map<std::int64_t, std::vector<ProfiledRun>> ended_;  // The finished nodes of each thread's current run.
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): RapidJSON's way
struct Handler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
  explicit Handler(Tally& into) : tally(into) {}

  bool StartObject() {
    if (depth == 1) event = {};
    return StartArray();
  }
  bool EndObject(rapidjson::SizeType) {
    if (--depth == 1) tally.add(event);
    return true;
  }
  bool StartArray() {
    field = nullptr;
    return ++depth <= kDeepest;
  }
  bool EndArray(rapidjson::SizeType) { return depth-- > 0; }
  bool Key(const char* text, rapidjson::SizeType size, bool) {
    field = depth <= 3 ? event.find({text, size}, depth == 3) : nullptr;
    return true;
  }
  // Numbers arrive here too, as strings.
  bool String(const char* text, rapidjson::SizeType size, bool) {
    bytes_since_value = 0;
    if (field != nullptr) field->assign(text, size);
    return true;
  }

  Tally& tally;
  Fields event;
  std::string* field = nullptr;
  std::size_t depth = 0;
  std::size_t bytes_since_value = 0;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

std::vector<std::string> Profile::providers() const {
  std::vector<std::string> names;
  for (const NodeFacts& node : nodes) {
    if (!std::ranges::contains(names, node.provider)) names.push_back(node.provider);
  }
  std::ranges::stable_partition(names, [](const std::string& name) { return name != kCpuProvider; });
  return names;
}

bool looks_like_a_profile(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) return false;  // A pipe can be read only once.
  GzipReader file(path);
  const auto piece = file.next();
  const std::string_view head(piece.data(), piece.size());
  return head.find('[') < head.find('{') && (head.contains("\"session_initialization\"") ||
                                             head.contains("\"model_run\"") || head.contains("_kernel_time\""));
}

Profile read_profile(const std::filesystem::path& path, std::size_t skipped_runs,
                     const std::function<void(std::size_t)>& progress) {
  Profile profile;
  Tally tally(profile, skipped_runs);
  Handler handler(tally);
  JsonRepair text(path);
  JsonStream::Source source{.next = [&](std::size_t bytes) {
    progress(bytes);
    const auto piece = handler.bytes_since_value > kLongestValue ? std::span<const char>{} : text.next();
    handler.bytes_since_value += piece.size();
    return piece;
  }};
  JsonStream stream(source);
  constexpr unsigned kFlags = rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseTrailingCommasFlag;
  const rapidjson::ParseResult parsed = rapidjson::Reader().Parse<kFlags>(stream, handler);
  tally.finish();
  if (!parsed) {
    const std::string why = handler.bytes_since_value > kLongestValue ? "a value is longer than 16 MiB"
                            : handler.depth > kDeepest                ? "it nests deeper than 64 levels"
                            : source.has_ended ? "the file is truncated"
                                               : lowercase(rapidjson::GetParseError_En(parsed.Code()));
    profile.fault = std::format("after {} events: {}", profile.events, why.substr(0, why.find_last_not_of('.') + 1));
  } else if (!text.file.damage().empty()) {
    profile.fault = "at its end: " + text.file.damage();
  }
  return profile;
}

}  // namespace stallwatch::inference
