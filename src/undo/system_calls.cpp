#include "undo/system_calls.hpp"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/user.h>

#include <algorithm>
#include <climits>
#include <format>
#include <fstream>

#include "base/error.hpp"

namespace stallwatch::undo {

std::string program_of(int thread) {
  std::string name;
  std::getline(std::ifstream(std::format("/proc/{}/comm", thread)), name);
  return name;
}

#ifdef __x86_64__
namespace {

namespace fs = std::filesystem;

enum class Action : std::uint8_t {
  open,
  open_how,
  truncate,
  overwrite,
  create,
  bind,
  remove,
  move,
  attributes,
  extended
};

constexpr int kNone = -1;

// These are indices of arguments. With no path the descriptor is the file, and otherwise it is the path's folder.
struct Place {
  int descriptor = kNone;
  int path = kNone;
};

struct Call {
  unsigned number;
  Action action;
  Place place;
  int flags = kNone;
  Place destination{};
  bool follows_links = true;
};

// These are newer than the oldest kernel headers that we build with.
constexpr unsigned kIoUringSetup = 425, kOpenat2 = 437, kFchmodat2 = 452, kSetxattrat = 463, kRemovexattrat = 466;
constexpr unsigned kAllowSpeculation = 4;  // Before Linux 5.16, a filter otherwise slows all of a process's code.
constexpr unsigned kRenameExchange = 2;
constexpr unsigned kFirstOfX32 = 0x40000000;
constexpr unsigned kOtherArchitecture = 1;

// clang-format off
constexpr auto kCalls = std::to_array<Call>({
    {SYS_open, Action::open, {kNone, 0}, 1},
    {SYS_openat, Action::open, {0, 1}, 2},
    {kOpenat2, Action::open_how, {0, 1}, 2},
    {SYS_creat, Action::truncate, {kNone, 0}},
    {SYS_truncate, Action::overwrite, {kNone, 0}},
    {SYS_ftruncate, Action::overwrite, {0}},
    {SYS_fallocate, Action::overwrite, {0}},
    {SYS_mkdir, Action::create, {kNone, 0}},
    {SYS_mkdirat, Action::create, {0, 1}},
    {SYS_mknod, Action::create, {kNone, 0}},
    {SYS_mknodat, Action::create, {0, 1}},
    {SYS_link, Action::create, {kNone, 1}},
    {SYS_linkat, Action::create, {2, 3}},
    {SYS_symlink, Action::create, {kNone, 1}},
    {SYS_symlinkat, Action::create, {1, 2}},
    {SYS_bind, Action::bind, {}},
    {SYS_unlink, Action::remove, {kNone, 0}},
    {SYS_unlinkat, Action::remove, {0, 1}},
    {SYS_rmdir, Action::remove, {kNone, 0}},
    {SYS_rename, Action::move, {kNone, 0}, kNone, {kNone, 1}},
    {SYS_renameat, Action::move, {0, 1}, kNone, {2, 3}},
    {SYS_renameat2, Action::move, {0, 1}, 4, {2, 3}},
    {SYS_chmod, Action::attributes, {kNone, 0}},
    {SYS_fchmod, Action::attributes, {0}},
    {SYS_fchmodat, Action::attributes, {0, 1}},
    {kFchmodat2, Action::attributes, {0, 1}, 3},
    {SYS_chown, Action::attributes, {kNone, 0}},
    {SYS_lchown, Action::attributes, {kNone, 0}, kNone, {}, false},
    {SYS_fchown, Action::attributes, {0}},
    {SYS_fchownat, Action::attributes, {0, 1}, 4},
    {SYS_utime, Action::attributes, {kNone, 0}},
    {SYS_utimes, Action::attributes, {kNone, 0}},
    {SYS_futimesat, Action::attributes, {0, 1}},
    {SYS_utimensat, Action::attributes, {0, 1}, 3},
    {SYS_setxattr, Action::extended, {kNone, 0}},
    {SYS_lsetxattr, Action::extended, {kNone, 0}, kNone, {}, false},
    {SYS_fsetxattr, Action::extended, {0}},
    {kSetxattrat, Action::extended, {0, 1}, 2},
    {SYS_removexattr, Action::extended, {kNone, 0}},
    {SYS_lremovexattr, Action::extended, {kNone, 0}, kNone, {}, false},
    {SYS_fremovexattr, Action::extended, {0}},
    {kRemovexattrat, Action::extended, {0, 1}, 2},
});
// clang-format on

// A thread that is stopped at the start of a system call.
class StoppedCall {
 public:
  StoppedCall(int thread, const user_regs_struct& registers)
      : thread_(thread),
        own_(std::format("/proc/{}", thread)),
        arguments_{registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8} {}

  [[nodiscard]] std::uint64_t argument(int index) const {
    return index == kNone ? 0 : arguments_[static_cast<std::size_t>(index)];
  }

  // Returns fewer bytes if the memory ends, in which case the call itself will fail.
  [[nodiscard]] std::string read(std::uint64_t address, std::size_t size) const {
    constexpr std::size_t kPage = 4096;
    std::string bytes(size, 0);
    const std::size_t first = std::min(size, kPage - (address % kPage));
    const iovec into{.iov_base = bytes.data(), .iov_len = size};
    // NOLINTBEGIN(performance-no-int-to-ptr): these addresses are in another process
    const std::array from{iovec{.iov_base = reinterpret_cast<void*>(address), .iov_len = first},
                          iovec{.iov_base = reinterpret_cast<void*>(address + first), .iov_len = size - first}};
    // NOLINTEND(performance-no-int-to-ptr)
    const ssize_t length = process_vm_readv(thread_, &into, 1, from.data(), from.size(), 0);
    if (length < 0 && errno != EFAULT && errno != ESRCH)
      throw system_failure(std::format("cannot follow `{}`", program_of(thread_)));
    bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
    return bytes;
  }

  // Returns an empty path for what is no file of a folder, such as a pipe or a file that has been removed.
  [[nodiscard]] fs::path resolve(Place place, bool follows_links) const {
    std::string given = place.path != kNone ? read(argument(place.path), PATH_MAX) : "";
    given.resize(std::min(given.find('\0'), given.size()));
    const int descriptor = place.descriptor != kNone ? static_cast<int>(argument(place.descriptor)) : AT_FDCWD;
    if (given.empty() && descriptor == AT_FDCWD) return {};
    const fs::path start = descriptor == AT_FDCWD ? own_ / "cwd" : own_ / "fd" / std::to_string(descriptor);
    return given.empty() ? resolve(start, true) : resolve(start / given, follows_links);
  }

  [[nodiscard]] fs::path resolve(fs::path path, bool follows_links) const {
    constexpr int kMostLinks = 40;
    std::error_code is_absent;
    for (int links = 0; links < kMostLinks; ++links) {
      path = as_seen_by_thread(path);
      if (!path.has_filename()) path = path.parent_path();
      if (path.filename() == "." || path.filename() == "..") return fs::canonical(path, is_absent);
      path = fs::canonical(path.parent_path(), is_absent) / path.filename();
      if (is_absent) return {};
      if (!follows_links || !fs::is_symlink(path, is_absent)) return path;
      const fs::path target = path.parent_path() / fs::read_symlink(path, is_absent);
      if (is_within(path, "/proc") && !fs::equivalent(path, target, is_absent)) return {};
      path = target;
    }
    return {};
  }

  [[nodiscard]] fs::path socket_path() const {
    const std::string bytes = read(argument(1), std::min<std::size_t>(argument(2), sizeof(sockaddr_un)));
    sockaddr_un address{};
    std::ranges::copy(bytes.substr(0, sizeof address - 1), reinterpret_cast<char*>(&address));
    return address.sun_family == AF_UNIX && address.sun_path[0] != 0 ? resolve(own_ / "cwd" / address.sun_path, false)
                                                                     : "";
  }

  void check_same_files() const {
    std::error_code is_gone;
    const bool is_same = fs::equivalent(own_ / "root", "/", is_gone) &&
                         fs::read_symlink(own_ / "ns/mnt", is_gone) == fs::read_symlink("/proc/self/ns/mnt", is_gone);
    if (!is_same && !is_gone)
      throw Error(std::format("cannot follow `{}` into its container. Run tune inside it", program_of(thread_)));
  }

 private:
  [[nodiscard]] fs::path as_seen_by_thread(const fs::path& path) const {
    for (const auto& [ours, theirs] : {std::pair{"/proc/self", ""}, {"/proc/thread-self", ""}, {"/dev/fd", "/fd"}}) {
      if (is_within(path, ours)) return own_.native() + theirs + path.native().substr(std::string_view(ours).size());
    }
    return path;
  }

  int thread_;
  fs::path own_;
  std::array<std::uint64_t, 5> arguments_;
};

int open_flags(const Call& call, const StoppedCall& stopped) {
  if (call.action == Action::truncate) return O_WRONLY | O_CREAT | O_TRUNC;
  if (call.action == Action::overwrite) return O_WRONLY;
  std::uint64_t flags = stopped.argument(call.flags);
  if (call.action == Action::open_how)
    std::ranges::copy(stopped.read(flags, sizeof flags), reinterpret_cast<char*>(&flags));
  return static_cast<int>(flags);
}

void journal_change(const Call& call, const StoppedCall& stopped, const fs::path& path, Journal& journal) {
  if (call.action <= Action::overwrite) return journal.before_opening(path, open_flags(call, stopped));
  if (call.action <= Action::bind) return journal.before_creating(path);
  if (call.action == Action::remove) return journal.before_removing(path);
  if (call.action == Action::attributes) return journal.before_changing_attributes(path);
  if (call.action == Action::extended) {
    if (!journal.is_disposable(path) && !fs::is_directory(path)) throw Error("its extended attributes cannot be saved");
    return;
  }
  if ((stopped.argument(call.flags) & kRenameExchange) != 0) throw Error("an exchange of two files cannot be saved");
  if (const fs::path to = stopped.resolve(call.destination, false); !to.empty()) journal.before_moving(path, to);
}

bool follows_links(const Call& call, const StoppedCall& stopped) {
  if (call.action <= Action::overwrite) return (open_flags(call, stopped) & (O_NOFOLLOW | O_EXCL)) == 0;
  return call.action >= Action::attributes && call.follows_links &&
         (stopped.argument(call.flags) & AT_SYMLINK_NOFOLLOW) == 0;
}

}  // namespace

void stop_at_file_changes() {
  const auto load = [](std::size_t offset) -> sock_filter {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<unsigned>(offset));
  };
  const auto answer = [](unsigned result) -> sock_filter { return BPF_STMT(BPF_RET | BPF_K, result); };
  const auto unless = [](unsigned test, unsigned value, std::uint8_t skipped) -> sock_filter {
    return BPF_JUMP(static_cast<std::uint16_t>(BPF_JMP | test | BPF_K), value, 0, skipped);
  };
  std::vector<sock_filter> filter{load(offsetof(seccomp_data, arch)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
                                  answer(SECCOMP_RET_TRACE | kOtherArchitecture), load(offsetof(seccomp_data, nr)),
                                  unless(BPF_JGE, kFirstOfX32, 1), answer(SECCOMP_RET_TRACE | kOtherArchitecture),
                                  // A ring's writes pass no filter. Its users fall back on plain calls without it.
                                  unless(BPF_JEQ, kIoUringSetup, 1), answer(SECCOMP_RET_ERRNO | ENOSYS)};
  for (const Call& call : kCalls) {
    if (call.action != Action::open) {
      filter.insert(filter.end(), {unless(BPF_JEQ, call.number, 1), answer(SECCOMP_RET_TRACE)});
      continue;
    }
    // Opening a file only to read it never stops, so loading data costs what it always does.
    filter.insert(
        filter.end(),
        {unless(BPF_JEQ, call.number, 4), load(offsetof(seccomp_data, args) + (sizeof(std::uint64_t) * call.flags)),
         unless(BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, 1), answer(SECCOMP_RET_TRACE), answer(SECCOMP_RET_ALLOW)});
  }
  filter.push_back(answer(SECCOMP_RET_ALLOW));
  const sock_fprog program{.len = static_cast<std::uint16_t>(filter.size()), .filter = filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kAllowSpeculation, &program) != 0 &&
       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) != 0))
    throw system_failure("cannot protect your files during a trial, because seccomp is not available");
}

void journal_call(int thread, Journal& journal) {
  user_regs_struct registers{};
  std::uint64_t detail = 0;
  if (ptrace(PTRACE_GETREGS, thread, 0, &registers) != 0 || ptrace(PTRACE_GETEVENTMSG, thread, 0, &detail) != 0) return;
  if (detail == kOtherArchitecture)
    throw Error(std::format("cannot follow `{}`, a 32-bit program", program_of(thread)));
  const auto* call = std::ranges::find(kCalls, registers.orig_rax, &Call::number);
  if (call == kCalls.end()) return;
  const StoppedCall stopped(thread, registers);
  stopped.check_same_files();
  const fs::path path = call->action == Action::bind ? stopped.socket_path()
                                                     : stopped.resolve(call->place, follows_links(*call, stopped));
  try {
    if (!path.empty()) journal_change(*call, stopped, path, journal);
  } catch (const std::exception& error) {
    throw Error(std::format("`{}` was about to change {}, which could not be undone: {}", program_of(thread),
                            path.string(), error.what()));
  }
}

#else

void stop_at_file_changes() { throw Error("tune can protect your files only on x86-64"); }
void journal_call(int, Journal&) {}

#endif

}  // namespace stallwatch::undo
