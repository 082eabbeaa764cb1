#include "record/profile_taker.hpp"

#include <csignal>

#include "base/files.hpp"
#include "store/layout.hpp"

namespace stallwatch {
namespace {

using State = arena::ProfileState;

// The launcher looks for the request as the trial ends, so it must be there before.
constexpr Nanos kAheadOfTrialsEnd = 150 * kMillisecond;
// This leaves time for the profiler to start and to write its file.
constexpr Nanos kLongestProfile = 12 * kSecond;

const char* explain_failure(State outcome) {
  switch (outcome) {
    case State::lost_to_profiler: return "it was lost, because the job's own profiler has priority";
    case State::lost_to_size: return "one step has too many operators to record";
    case State::lost_to_pauses: return "the job kept compiling, evaluating or saving in the steps that were tried";
    case State::lost_to_error: return "torch's profiler failed";
    default: return "the job ended before one of its warm steps was recorded";
  }
}

}  // namespace

ProfileTaker::ProfileTaker(ProfilePlan plan, arena::ProfileExchange& exchange, Journal& journal)
    : plan_(std::move(plan)), exchange_(exchange), journal_(journal) {
  std::error_code has_no_folder;
  const std::string path = std::filesystem::absolute(raw_profile_path(journal.path()), has_no_folder);
  path.copy(exchange_.path.data(), exchange_.path.size() - 1);
  if (plan_.when_warm && plan_.store) exchange_.state = State::wanted_when_warm;
}

void ProfileTaker::ask(Nanos now) {
  constexpr Nanos kShortestWait = 3 * kSecond;
  if (!plan_.store) return answer(now, "the job runs without the hooks that take one");
  if (exchange_.has_steps == 0) return answer(now, "the job has made no PyTorch step or model call yet");
  if (State taken = State::taken; kill(exchange_.taker_pid, 0) != 0)
    exchange_.state.compare_exchange_strong(taken, State::none);
  for (State idle : {State::none, State::wanted_when_warm})
    exchange_.state.compare_exchange_strong(idle, State::wanted_now);
  // The job looks for the request at the end of a step, and then times another.
  step_when_asked_ = journal_.summarizer.latest_step_ns();
  give_up_at_ = now + kShortestWait + (3 * step_when_asked_);
}

void ProfileTaker::answer(Nanos now, const std::string& failure) {
  if (!failure.empty()) journal_.note(now, NoteKind::unseen, kLostProfile + failure);
  give_up_at_.reset();
  // Whoever waits for the answer reads the run at once, so the run must hold the profile's steps by then.
  answered_at_ = now;
  unlink(raw_profile_path(journal_.path()).c_str());
}

void ProfileTaker::tick(Nanos now) {
  const auto request = [&] { return profile_request_path(journal_.path()); };
  if (answered_at_) {
    if (journal_.written_until() <= *answered_at_) return;
    answered_at_.reset();
    unlink(request().c_str());
  }
  const State state = exchange_.state;
  if (state == State::written && !storing_.is_running()) {
    const ProfileFacts facts{.rank = journal_.summarizer.profiled_rank(), .at_ns = now};
    storing_.start(
        [store = plan_.store, summary = journal_.path(), secrets = journal_.secrets, facts]() -> std::string {
          try {
            store(summary, facts, secrets);
            return "";
          } catch (const std::exception& error) {
            return error.what();
          }
        });
  }
  if (const auto failure =
          state > State::written ? std::optional<std::string>(explain_failure(state)) : storing_.take()) {
    exchange_.state = State::none;
    return answer(now, *failure);
  }
  if (State wanted = State::wanted_now; give_up_at_ && now > *give_up_at_) {
    if (exchange_.state.compare_exchange_strong(wanted, State::none)) {
      answer(now, "the job made no step when it was asked");
    } else if (state == State::taken && now > *give_up_at_ + kLongestProfile + (8 * step_when_asked_)) {
      answer(now, "the job stopped making steps in the middle of it");
    }
    return;
  }
  if (plan_.at && now >= *plan_.at - kAheadOfTrialsEnd) {
    plan_.at.reset();
    if (plan_.store && exchange_.has_steps != 0) Descriptor(open(request().c_str(), O_CREAT | O_CLOEXEC, 0600));
  } else if (journal_.written_until() == looked_at_) {
    return;
  }
  looked_at_ = journal_.written_until();
  if (!give_up_at_ && access(request().c_str(), F_OK) == 0) ask(now);
}

void ProfileTaker::finish(Nanos now) {
  plan_.at.reset();
  answered_at_.reset();
  while (exchange_.state >= State::written) {
    tick(now);
    if (!storing_.is_running()) break;
  }
  const State state = exchange_.state;
  if (state != State::none)
    answer(now, exchange_.has_steps != 0 ? explain_failure(State::lost_to_exit)
                                         : "the job made no PyTorch step or model call");
  unlink(profile_request_path(journal_.path()).c_str());
  unlink((raw_profile_path(journal_.path()) += ".tmp").c_str());
}

}  // namespace stallwatch
