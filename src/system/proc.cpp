#include "system/proc.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "system/files.hpp"

namespace stallwatch {
namespace {

// Splits a stat file into fields, numbered as in proc(5). The process name may contain spaces and parentheses.
class StatFields {
 public:
  explicit StatFields(std::string_view text) {
    const std::size_t open = text.find('(');
    const std::size_t close = text.rfind(')');
    if (close == std::string_view::npos || open > close) return;
    name_ = text.substr(open + 1, close - open - 1);
    rest_ = split(text.substr(close + 1), " \n");
  }

  [[nodiscard]] bool complete() const { return rest_.size() >= 22; }
  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] char state() const { return rest_[0][0]; }
  [[nodiscard]] std::int64_t number(std::size_t field) const { return parse_integer(rest_[field - 3]).value_or(0); }
  [[nodiscard]] std::int64_t user_and_system_ns(std::size_t field) const {
    return (number(field) + number(field + 1)) * (1'000'000'000 / sysconf(_SC_CLK_TCK));
  }

 private:
  std::string_view name_;
  std::vector<std::string_view> rest_;
};

std::vector<int> numbers_in(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (const auto number = parse_integer(entry->path().filename().native()))
      numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

}  // namespace

std::optional<std::int64_t> inode_in(std::string_view target, std::string_view kind) {
  if (!target.starts_with(kind) || !target.substr(kind.size()).starts_with(":[")) return std::nullopt;
  return parse_integer(target.substr(kind.size() + 2, target.size() - kind.size() - 3));
}

std::string Proc::path(int pid, const std::string& file) const {
  return root_ + "/proc/" + std::to_string(pid) + '/' + file;
}

std::string Proc::path(int pid, int tid, const char* file) const {
  return path(pid, "task/" + std::to_string(tid) + '/' + file);
}

std::optional<ProcessStat> Proc::stat(int pid) const {
  const std::string text = read_file(path(pid, "stat")).value_or("");
  const StatFields fields(text);
  if (!fields.complete()) return std::nullopt;
  return ProcessStat{.name = std::string(fields.name()),
                     .state = fields.state(),
                     .parent = static_cast<int>(fields.number(4)),
                     .reaped_cpu_ns = fields.user_and_system_ns(16),
                     .threads = fields.number(20),
                     .start_ticks = fields.number(22),
                     .rss_bytes = fields.number(24) * sysconf(_SC_PAGESIZE),
                     .major_faults = fields.number(12),
                     .minor_faults = fields.number(10)};
}

std::vector<int> Proc::processes() const { return numbers_in(root_ + "/proc"); }

std::vector<int> Proc::threads(int pid) const { return numbers_in(path(pid, "task")); }

std::vector<int> Proc::children(int pid, int tid) const {
  std::vector<int> pids;
  const std::string text = read_file(path(pid, tid, "children")).value_or("");
  for (const std::string_view word : split(text, " \n")) {
    if (const auto child = parse_integer(word)) pids.push_back(static_cast<int>(*child));
  }
  return pids;
}

std::vector<int> Proc::descendants(int pid) const {
  std::vector<int> tree{pid};
  for (std::size_t next = 0; next < tree.size(); ++next) {
    const int parent = tree[next];
    for (const int tid : threads(parent)) {
      for (const int child : children(parent, tid)) tree.push_back(child);
    }
  }
  tree.erase(tree.begin());
  return tree;
}

std::optional<ThreadTimes> Proc::times(int pid, int tid) const {
  if (const auto text = read_file(path(pid, tid, "schedstat"))) {
    const auto words = split(*text, " \n");
    if (words.size() >= 2) {
      return ThreadTimes{.cpu_ns = parse_integer(words[0]).value_or(0), .run_queue_ns = parse_integer(words[1])};
    }
  }
  // Sandboxed kernels have no schedstat.
  const std::string text = read_file(path(pid, tid, "stat")).value_or("");
  const StatFields fields(text);
  if (!fields.complete()) return std::nullopt;
  return ThreadTimes{.cpu_ns = fields.user_and_system_ns(14), .run_queue_ns = std::nullopt};
}

std::string Proc::thread_name(int pid, int tid) const {
  std::string name = read_file(path(pid, tid, "comm")).value_or("");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

std::optional<SystemCall> Proc::system_call(int pid, int tid) const {
  const std::string text = read_file(path(pid, tid, "syscall")).value_or("");
  const auto words = split(text, " \n");
  if (words.empty()) return std::nullopt;
  if (words[0] == "running") return SystemCall{.running = true};
  const auto number = parse_integer(words[0]);
  if (!number || words.size() < 2 || !words[1].starts_with("0x")) return std::nullopt;
  SystemCall call{.number = *number};
  for (std::size_t place = 0; place < call.arguments.size() && place + 1 < words.size(); ++place)
    call.arguments[place] = std::strtoull(std::string(words[place + 1]).c_str(), nullptr, 16);
  return call;
}

char Proc::thread_state(int pid, int tid) const {
  const std::string text = read_file(path(pid, tid, "stat")).value_or("");
  const StatFields fields(text);
  return fields.complete() ? fields.state() : '?';
}

std::uint64_t Proc::caught_signals(int pid) const {
  constexpr std::string_view kKey = "\nSigCgt:";
  const std::string text = read_file(path(pid, "status")).value_or("");
  const std::size_t key = text.find(kKey);
  return key != std::string::npos ? std::strtoull(&text[key + kKey.size()], nullptr, 16) : 0;
}

std::map<int, std::string> Proc::descriptors(int pid) const {
  std::map<int, std::string> targets;
  // Only the links are read, because a stat of the file itself would block on a hung file system.
  for (const int each : numbers_in(path(pid, "fd"))) targets[each] = link(pid, "fd/" + std::to_string(each));
  return targets;
}

std::optional<std::int64_t> Proc::count_descriptors(int pid) const {
  // Since Linux 6.2, the folder's size is the number of descriptors, so they need not be listed.
  struct stat folder{};
  if (root_.empty() && ::stat(path(pid, "fd").c_str(), &folder) == 0 && folder.st_size > 0) return folder.st_size;
  const auto listed = std::ssize(numbers_in(path(pid, "fd")));
  return listed > 0 ? std::optional<std::int64_t>(listed) : std::nullopt;
}

std::optional<std::int64_t> Proc::descriptor_limit(int pid) const {
  constexpr std::string_view kKey = "Max open files";
  const std::string text = read_file(path(pid, "limits")).value_or("");
  const std::size_t key = text.find(kKey);
  if (key == std::string::npos) return std::nullopt;
  const auto words = split(std::string_view(text).substr(key + kKey.size()), " \n");
  return words.empty() ? std::nullopt : parse_integer(words.front());
}

bool Proc::is_open_to_write(int pid, int descriptor) const {
  std::error_code is_gone;
  const auto status = std::filesystem::symlink_status(path(pid, "fd/" + std::to_string(descriptor)), is_gone);
  return !is_gone && (status.permissions() & std::filesystem::perms::owner_write) != std::filesystem::perms::none;
}

std::vector<int> Proc::watched_descriptors(int pid, int epoll) const {
  std::vector<int> watched;
  const std::string text = read_file(path(pid, "fdinfo/" + std::to_string(epoll))).value_or("");
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " \t");
    if (words.size() > 1 && words[0] == "tfd:")
      watched.push_back(static_cast<int>(parse_integer(words[1]).value_or(0)));
  }
  return watched;
}

std::optional<DiskBytes> Proc::disk_bytes(int pid) const {
  const std::string text = read_file(path(pid, "io")).value_or("");
  const auto read = keyed_number(text, "read_bytes");
  const auto written = keyed_number(text, "write_bytes");
  if (!read || !written) return std::nullopt;
  return DiskBytes{.read = *read, .written = *written};
}

std::map<int, std::int64_t> Proc::idle_ns() const {
  std::map<int, std::int64_t> idle;
  const std::string text = read_file(root_ + "/proc/stat").value_or("");
  for (const std::string_view line : split(text, "\n")) {
    if (!line.starts_with("cpu")) break;
    const auto words = split(line, " ");
    const auto core = parse_integer(words[0].substr(3));
    if (!core || words.size() < 6) continue;
    const std::int64_t ticks =
        parse_integer(words[4]).value_or(0) + parse_integer(words[5]).value_or(0);  // iowait counts as idle.
    idle[static_cast<int>(*core)] = ticks * (1'000'000'000 / sysconf(_SC_CLK_TCK));
  }
  return idle;
}

std::vector<std::string> Proc::strings(int pid, const char* file) const {
  const std::string text = read_file(path(pid, file)).value_or("");
  const auto pieces = split(text, std::string_view("\0", 1));
  return {pieces.begin(), pieces.end()};
}

std::optional<std::string> Proc::variable(int pid, std::string_view name) const {
  for (const std::string& entry : strings(pid, "environ")) {
    if (entry.starts_with(name) && entry[name.size()] == '=') return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

bool Proc::has_loaded(int pid, std::string_view name) const {
  return read_file(path(pid, "maps")).value_or("").contains(name);
}

int Proc::process_of_thread(int tid) const {
  return static_cast<int>(keyed_number(read_file(path(tid, "status")).value_or(""), "Tgid").value_or(tid));
}

std::string Proc::link(int pid, const std::string& name) const {
  std::error_code ignored;
  return std::filesystem::read_symlink(path(pid, name), ignored);
}

}  // namespace stallwatch
