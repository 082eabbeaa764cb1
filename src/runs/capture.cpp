#include "runs/capture.hpp"

#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <format>
#include <functional>
#include <thread>

#include "base/child.hpp"
#include "base/files.hpp"
#include "events/clock.hpp"
#include "runs/output_file.hpp"
#include "store/block.hpp"

namespace stallwatch {
namespace {

// Unread bytes after the head may be freed once they are this far from the end.
constexpr std::size_t kLongestBacklog = 2 * kOutputCap;
constexpr auto kPollInterval = std::chrono::milliseconds(40);

// The copier and the process that started it share this in memory.
struct CopyProgress {
  std::atomic<std::uint32_t> flushes_asked;
  std::atomic<std::uint32_t> flushes_done;
  std::atomic<std::uint32_t> turns;
};

Descriptor make_memory_file(const char* name, std::size_t size) {
  Descriptor file(memfd_create(name, MFD_CLOEXEC));
  if (!file || fchmod(file.get(), 0600) != 0 || ftruncate(file.get(), static_cast<off_t>(size)) != 0)
    throw system_failure("cannot create an in-memory file for the job's output");
  return file;
}

struct stat facts_of(const Descriptor& file) {
  struct stat facts{};
  fstat(file.get(), &facts);
  return facts;
}

std::size_t length_of(const Descriptor& file) { return static_cast<std::size_t>(facts_of(file).st_size); }

void free_bytes(const Descriptor& file, std::size_t from, std::size_t to) {
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(from),
            static_cast<off_t>(to - from));
}

// Forks a helper that blocks every signal, because a job that is being terminated still has output to copy.
int start_helper(const char* name, const std::vector<int>& descriptors, const std::function<void()>& work) {
  const int pid = fork();
  if (pid != 0) return pid;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  prctl(PR_SET_NAME, name, 0, 0, 0);
  try {
    close_descriptors_except(descriptors);
    work();
  } catch (...) {
    _exit(1);  // The child must never return into the caller's code.
  }
  _exit(0);
}

// Receives the masked text. Text that cannot be written is dropped, and a notice counts it once writing works again.
class OutputSink {
 public:
  explicit OutputSink(const std::optional<std::filesystem::path>& file) {
    if (file) file_.emplace(*file);
  }

  [[nodiscard]] int descriptor() const { return file_ ? file_->descriptor() : STDOUT_FILENO; }
  void mark_live() {
    if (file_) file_->mark_live();
  }

  void write(std::string_view text) {
    try {
      if (dropped_ > 0) write_or_throw(gap_notice(dropped_, "since they could not be written"));
      dropped_ = 0;
      write_or_throw(text);
    } catch (const Error&) {
      dropped_ += text.size();
    }
  }

 private:
  void write_or_throw(std::string_view text) {
    if (file_) {
      file_->append(text);
    } else {
      write_all(Descriptor(dup(STDOUT_FILENO)), text, "stdout");
    }
  }

  std::optional<OutputWriter> file_;
  std::size_t dropped_ = 0;
};

class Copier {
 public:
  Copier(const Descriptor& input, OutputSink& sink, Secrets& secrets) : input_(input), sink_(sink), secrets_(secrets) {}

  void work(CopyProgress& progress, int parent) {
    while (true) {
      const std::uint32_t asked = progress.flushes_asked;
      // A job that has reopened /dev/stdout may write without holding the lock.
      const bool is_last = (asked > 0 || getppid() != parent) && !is_live(input_);
      const std::size_t end = length_of(input_);
      const bool has_read = read_some();
      do {
        ++progress.turns;
        write_what_is_safe();
      } while (offset_ < end && read_some());
      if (is_last || asked != progress.flushes_done) write_up_to(held_.size());
      progress.flushes_done = asked;
      if (is_last) return;
      std::this_thread::sleep_for(has_read ? kPollInterval / 8 : kPollInterval);
    }
  }

 private:
  bool read_some() {
    // `> /dev/stdout` truncates the file. If that has not happened, its first byte has been freed and reads as zero.
    if (offset_ > 0 && (length_of(input_) < offset_ || input_.read_at(0, 1) != std::string(1, '\0')))
      freed_before_ = std::exchange(offset_, 0);
    std::string bytes = input_.read_at(offset_, 1 << 18);
    if (bytes.empty()) return false;
    if (const std::size_t end = length_of(input_);
        offset_ + bytes.size() > kOutputHead && std::max(offset_, kOutputHead) + kLongestBacklog < end) {
      held_ += bytes.substr(0, kOutputHead - std::min(offset_, kOutputHead));
      skip_to(end - kOutputCap);
      return true;
    }
    const std::size_t begin = std::exchange(offset_, offset_ + bytes.size());
    free_bytes(input_, 0, offset_);
    if (begin < freed_before_) std::erase(bytes, '\0');
    if (held_.empty()) held_since_ = monotonic_now();
    held_ += bytes;
    return true;
  }

  // Also drops the lines that the gap cuts, because a partial secret would not be recognized.
  void skip_to(std::size_t offset) {
    constexpr std::size_t kLongestSecret = sizeof(SharedSecrets::Slot);
    offset += std::min(input_.read_at(offset, kLongestSecret).find('\n'), kLongestSecret) + 1;
    const std::size_t gap = offset - std::max(offset_, kOutputHead);
    write_up_to(secrets_.place_to_split(held_, end_of_last_line()));
    sink_.write(gap_notice(gap + std::exchange(held_, {}).size(), "since they came too fast"));
    offset_ = offset;
    free_bytes(input_, 0, offset_);
  }

  [[nodiscard]] std::size_t end_of_last_line() const { return held_.find_last_of("\r\n") + 1; }

  // Secret patterns are matched on whole lines, so an unfinished line is held briefly. Text that may be the start of a
  // known secret is held until the rest arrives.
  void write_what_is_safe() {
    constexpr Nanos kLongestWait = 500 * kMillisecond;
    constexpr std::size_t kLongestLine = 1 << 16;
    constexpr std::size_t kMostHeld = 1 << 20;
    const std::size_t lines = end_of_last_line();
    const bool is_due = lines == 0 && monotonic_now() - held_since_ > kLongestWait;
    const std::size_t safe =
        secrets_.place_to_split(held_, is_due || held_.size() - lines > kLongestLine ? held_.size() : lines);
    write_up_to(held_.size() - safe > kMostHeld ? held_.size() : safe);
  }

  void write_up_to(std::size_t size) {
    if (size == 0) return;
    sink_.write(secrets_.mask_output(std::string_view(held_).substr(0, size)));
    held_.erase(0, size);
    held_since_ = monotonic_now();
  }

  const Descriptor& input_;
  OutputSink& sink_;
  Secrets& secrets_;
  std::size_t offset_ = 0;
  std::size_t freed_before_ = 0;  // The offset at which the file was last truncated.
  std::string held_;
  Nanos held_since_ = 0;
};

void bound_backlog(const Descriptor& input, const std::optional<std::filesystem::path>& file, int copier) {
  for (bool has_told = false; !has_told || is_live(input); std::this_thread::sleep_for(2 * kPollInterval)) {
    if (const std::size_t end = length_of(input); end > kOutputHead + kLongestBacklog)
      free_bytes(input, kOutputHead, end - kLongestBacklog);
    if (has_told || getppid() == copier) continue;
    has_told = true;
    try {
      OutputSink(file).write(
          "\n[stallwatch: the remaining output was not stored, because the process that copied it was killed]\n");
    } catch (const Error&) {
      continue;  // Keep bounding the job's memory even if the notice cannot be written.
    }
  }
}

}  // namespace

Capture::Capture(const std::optional<std::filesystem::path>& file, Secrets secrets)
    : input_(make_memory_file("stallwatch-output", 0)) {
  // The job's copies of `input_` share this lock, so it is released when the last of them is closed.
  const Descriptor reading(open(std::format("/proc/self/fd/{}", input_.get()).c_str(), O_RDWR | O_CLOEXEC));
  if (!reading || fcntl(input_.get(), F_SETFL, O_APPEND) != 0 || flock(input_.get(), LOCK_EX) != 0)
    throw system_failure("cannot capture the job's output");
  const Descriptor table_file = make_memory_file("stallwatch-secrets", sizeof(SharedSecrets));
  const Mapping table(table_file, 0, sizeof(SharedSecrets), PROT_READ);
  progress_ = Mapping(make_memory_file("stallwatch-progress", sizeof(CopyProgress)), 0, sizeof(CopyProgress),
                      PROT_READ | PROT_WRITE);
  if (!table || !progress_) throw system_failure("cannot map shared memory");
  OutputSink sink(file);
  sink.mark_live();
  const int parent = getpid();
  copier_ = start_helper("sw-output", {reading.get(), table_file.get(), sink.descriptor()}, [&] {
    const int copier = getpid();
    const int trimmer = start_helper("sw-output-trim", {reading.get(), file ? -1 : STDOUT_FILENO},
                                     [&] { bound_backlog(reading, file, copier); });
    secrets.follow(*table.as<SharedSecrets>());
    Copier(reading, sink, secrets).work(*progress_.as<CopyProgress>(), parent);
    if (trimmer > 0 && kill(trimmer, SIGKILL) == 0) waitpid(trimmer, nullptr, 0);
  });
  if (copier_ < 0) throw system_failure("cannot start a process");
  address_ = std::format("{}:/proc/{}/fd/{}", facts_of(table_file).st_ino, copier_, table_file.get());
}

void Capture::flush() const {
  constexpr Nanos kLongestStall = 5 * kSecond;
  CopyProgress& progress = *progress_.as<CopyProgress>();
  const std::uint32_t asked = ++progress.flushes_asked;
  std::uint32_t turns = progress.turns;
  for (Nanos moved_at = monotonic_now(); progress.flushes_done != asked;) {
    if (std::exchange(turns, progress.turns.load()) != turns) moved_at = monotonic_now();
    if (monotonic_now() - moved_at > kLongestStall || waitpid(copier_, nullptr, WNOHANG) != 0) return;
    std::this_thread::sleep_for(kPollInterval / 8);
  }
}

}  // namespace stallwatch
