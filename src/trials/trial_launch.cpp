#include "trials/trial_launch.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <format>

#include "analysis/units.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runs/open.hpp"
#include "runs/profile_request.hpp"

namespace stallwatch {
namespace {

using Why = tuning::LaunchEnded::Why;

Descriptor listen_in(const std::filesystem::path& folder) {
  // A socket's address is limited to 108 bytes, and the folder's path may be longer.
  const Descriptor opened(open(folder.c_str(), O_PATH | O_CLOEXEC));
  sockaddr_un address{.sun_family = AF_UNIX};
  std::format_to(address.sun_path, "/proc/self/fd/{}/socket", opened.get());
  unlink(address.sun_path);
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    throw system_failure("cannot create a socket in " + folder.string());
  return listener;
}

// Returns false at the end of the stream.
bool read_available(const Descriptor& source, std::string& into) {
  std::array<char, 1 << 16> bytes{};
  const ssize_t size = recv(source.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (size > 0) into.append(bytes.data(), static_cast<std::size_t>(size));
  return size > 0 || (size < 0 && errno == EAGAIN);
}

}  // namespace

TrialLaunch::TrialLaunch(const Launch& job, const TrialFolder& folder, const Interruptions& interruptions,
                         Nanos deadline)
    : job_(job),
      interruptions_(interruptions),
      runs_(folder.path() / "runs"),
      deadline_(deadline),
      listener_(listen_in(folder.path())) {
  std::filesystem::remove_all(runs_);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("cannot create a pipe");
  errors_ = Descriptor(ends[0]);
  fcntl(errors_.get(), F_SETFL, O_NONBLOCK);
  process_.emplace(folder.path(), folder.lock(), Descriptor(ends[1]), [&] {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    for (const auto& [name, value] : job.environment) setenv(name.c_str(), value.c_str(), 1);
    for (const auto& [name, value] : {std::pair{"WANDB_MODE", "disabled"},
                                      {"COMET_START_ONLINE", "0"},
                                      {"NEPTUNE_MODE", "offline"},
                                      {"CLEARML_OFFLINE_MODE", "1"}})
      setenv(name, value, 1);
    setenv("STALLWATCH_HOME", runs_.c_str(), 1);
    setenv("STALLWATCH_TRIAL", folder.path().c_str(), 1);
    return launch(job);
  });
}

undo::Ending TrialLaunch::finish() {
  if (!process_) return {};
  undo::Ending ending = process_->finish();
  process_.reset();
  for (const std::string& notice : ending.rollback.notices) job_.warn(notice);
  if (!ending.rollback.is_complete) throw Error("a trial's writes could not all be undone");
  if (!ending.refusal.empty()) throw Error(ending.refusal + ". The trial was ended, and your files are unchanged");
  return ending;
}

void TrialLaunch::end(Why why) {
  const undo::Ending ending = finish();
  if (why != Why::finished || ending.status == 0) throw tuning::LaunchEnded(why);
  throw tuning::LaunchEnded(Why::crashed, describe_failure(ending.status.value_or(1)));
}

void TrialLaunch::profile() {
  try {
    const RunLocation run = find_run(runs_, "");
    ask_for_profile(run);
    release_ranks();
    while (is_profiling(run.summaries.front())) wait(30 * kMillisecond);
  } catch (const tuning::LaunchEnded& ended) {
    if (ended.why != Why::finished) throw;
  }
}

std::optional<Report> TrialLaunch::report(Nanos until) const {
  try {
    return open_report(find_run(runs_, ""), {.to = until});
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string TrialLaunch::describe_failure(int status) const {
  constexpr std::size_t kLongest = 400;
  const auto recorded = report(TimeRange{}.to);
  std::string text = last_errors_;
  if (recorded && !recorded->final_errors.empty()) {
    text = recorded->final_errors.front().text;
  } else if (recorded && recorded->verdict.cause == Cause::out_of_memory) {
    text = "it ran out of memory";
  }
  const auto lines = split(text, "\r\n");
  const bool is_a_whole_error = text != last_errors_ && !text.contains("Original Traceback");
  const std::string_view line = lines.empty() ? "" : is_a_whole_error ? lines.front() : lines.back();
  Secrets secrets = job_.secrets;
  return std::format("{}{}exit status {}{}", secrets.mask_message(line).substr(0, kLongest), line.empty() ? "" : " (",
                     status, line.empty() ? "" : ")");
}

void TrialLaunch::read_from(Rank& rank) {
  if (!rank.socket) return;
  if (!read_available(rank.socket, rank.unread)) rank.socket = Descriptor();
  for (std::size_t end = 0; (end = rank.unread.find('\n')) != std::string::npos; rank.unread.erase(0, end + 1)) {
    Message message = Message::parse(rank.unread.substr(0, end));
    if (message.value("event", "") == "pause") {
      is_paused_ = message.at("begins");
      heard_ = monotonic_now();
    } else if (message.contains("event")) {
      rank.greeting = std::move(message);
    } else {
      rank.answer = std::move(message);
    }
  }
}

// A training loop takes over from any other, and so does any loop once the last one's process has ended.
void TrialLaunch::adopt_newcomers() {
  const bool is_running = std::ranges::any_of(ranks_, [](const Rank& rank) { return static_cast<bool>(rank.socket); });
  std::erase_if(newcomers_, [&](const Rank& each) {
    if (each.greeting.is_null()) return !each.socket;
    const bool was_training = !greeting_.is_null() && greeting_.at("trains") == true;
    return each.greeting.at("trains") == true ? is_running && was_training : is_running || was_training;
  });
  if (newcomers_.empty() || std::ranges::any_of(newcomers_, [](const Rank& each) { return each.greeting.is_null(); }))
    return;
  const Message& first = newcomers_.front().greeting;
  if (first.at("local_ranks") < first.at("ranks"))
    throw Error("the job runs on several hosts, and tune works on one. Tune it on one node, and apply the file on all");
  const auto count = first.at("ranks").get<std::size_t>();
  if (newcomers_.size() < count) return;
  newcomers_.resize(count);
  ranks_ = std::exchange(newcomers_, {});
  std::ranges::sort(ranks_, {}, [](const Rank& rank) { return rank.greeting.at("rank").get<int>(); });
  greeting_ = ranks_.front().greeting;
  has_new_ranks_ = true;
}

void TrialLaunch::poll_once() {
  constexpr int kLongestWaitMs = 50;
  constexpr std::size_t kErrorBytesKept = 1 << 13;
  std::vector<pollfd> waits;
  for (const int each : {process_ ? process_->descriptor() : -1, listener_.get(), errors_.get()})
    waits.push_back({.fd = each, .events = POLLIN});
  for (const auto* group : {&ranks_, &newcomers_}) {
    for (const Rank& rank : *group) waits.push_back({.fd = rank.socket.get(), .events = POLLIN});
  }
  poll(waits.data(), waits.size(), kLongestWaitMs);
  std::array<char, 1 << 16> bytes{};
  if (const ssize_t size = read(errors_.get(), bytes.data(), bytes.size()); size > 0) {
    last_errors_.append(bytes.data(), static_cast<std::size_t>(size));
    last_errors_.erase(0, last_errors_.size() - std::min(last_errors_.size(), kErrorBytesKept));
  } else if (size == 0) {
    errors_ = Descriptor();
  }
  if (interruptions_.wait_for(0)) end(Why::interrupted);
  if (waits[0].revents != 0) end(Why::finished);
  if (monotonic_now() > deadline_) end(Why::out_of_time);
  if (Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); socket)
    newcomers_.push_back({.socket = std::move(socket)});
  for (auto* group : {&ranks_, &newcomers_}) {
    for (Rank& rank : *group) read_from(rank);
  }
  adopt_newcomers();
}

void TrialLaunch::await_ranks(Figure timeout_s) {
  while (!std::exchange(has_new_ranks_, false)) {
    if (timeout_s && seconds(age()) > *timeout_s) end(Why::hung);
    poll_once();
  }
}

void TrialLaunch::wait(Nanos time) {
  for (const Nanos until = monotonic_now() + time; monotonic_now() < until;) poll_once();
}

std::vector<TrialLaunch::Message> TrialLaunch::ask(const Message& request, Figure timeout_s) {
  heard_ = monotonic_now();
  const bool was_training = greeting_.at("trains");
  const std::string line = request.dump() + '\n';
  is_paused_ = false;
  // New ranks of the same kind, such as the next fold's, just take the request over.
  for (has_new_ranks_ = true; std::exchange(has_new_ranks_, false);) {
    for (Rank& rank : ranks_) {
      rank.answer.reset();
      send(rank.socket.get(), line.data(), line.size(), MSG_NOSIGNAL);
    }
    while (!has_new_ranks_ && !std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.answer.has_value(); })) {
      // An evaluation may take any time, and so may what the job does once its loop is over.
      const bool may_hang = timeout_s && !is_paused_ && ranks_.front().socket;
      if (may_hang && seconds(monotonic_now() - heard_) > *timeout_s) end(Why::hung);
      poll_once();
    }
    if (has_new_ranks_ && greeting_.at("trains") != was_training) {
      has_new_ranks_ = false;
      throw tuning::LaunchEnded(Why::other_loop);
    }
  }
  std::vector<Message> answers;
  answers.reserve(ranks_.size());
  for (const Rank& rank : ranks_) answers.push_back(rank.answer.value_or(Message()));
  return answers;
}

}  // namespace stallwatch
