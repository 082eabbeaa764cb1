#include "view/profile.hpp"

#include <thread>

#include "base/error.hpp"
#include "cli/arguments.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "record/profile_taker.hpp"
#include "runs/open.hpp"
#include "runs/profile_request.hpp"
#include "store/layout.hpp"
#include "view/json.hpp"

namespace stallwatch::cli {

int profile(const ProfileOptions& options) {
  const RunLocation location = choose_run(options.run);
  const auto earlier = open_run(location).profile.transform([](const Profile& each) { return each.facts.at_ns; });
  ask_for_profile(location);
  while (std::ranges::any_of(location.summaries, is_profiling))
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  const Run run = open_run(location);
  if (!run.profile || run.profile->facts.source != TraceSource::profile || run.profile->facts.at_ns == earlier) {
    const auto lost = std::ranges::find_last_if(run.notes, [](const Note& note) {
      return note.kind == NoteKind::unseen && note.text.starts_with(kLostProfile);
    });
    throw Error("no profile of " + location.name + ": " +
                (lost.empty() ? "its recorder has ended" : lost.front().text.substr(std::strlen(kLostProfile))));
  }
  const Report report = open_report(location);
  print_data(options.json ? render_json(report) : render_profile(report, style_for(stdout)));
  return 0;
}

}  // namespace stallwatch::cli
