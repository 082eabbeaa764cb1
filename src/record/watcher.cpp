#include "record/watcher.hpp"

#include <format>

#include "base/error.hpp"
#include "events/clock.hpp"
#include "record/interruptions.hpp"
#include "record/recorder.hpp"
#include "record/recording.hpp"
#include "runs/folder.hpp"

namespace stallwatch {

std::filesystem::path watch_process(const Watch& watch) {
  const Proc proc;
  const auto first = proc.stat(watch.pid);
  if (!first || first->ended())
    throw bad_input(std::format("no process has the id {}. `stallwatch ps` lists the processes", watch.pid));
  if (const int owner = proc.process_of_thread(watch.pid); owner != watch.pid)
    throw bad_input(std::format("{} is a thread. Watch its process, {}, instead", watch.pid, owner));
  const Interruptions interruptions;

  const Nanos origin = monotonic_now();
  // Secrets are taken from the job's environment, not from ours.
  RunStart start = describe_start(watch.name, proc.strings(watch.pid, "cmdline"),
                                  Secrets(proc.strings(watch.pid, "environ")), origin);
  start.usd_per_hour = watch.usd_per_hour;
  start.source = Source::watch;
  std::filesystem::path folder = create_run_folder(runs_home(), start.name);
  start.name = folder.filename();
  Journal journal(claim_summary(folder, start.host));
  journal.begin(start);
  journal.note(0, NoteKind::unseen, "steps, queues and Python source lines: these need the hooks of `stallwatch run`");
  Recorder recorder(journal, nullptr, origin, {});
  recorder.watch(watch.pid, true);
  watch.began(folder);

  RunEnding ending;
  for (Nanos sleep = recorder.tick(); recorder.is_watching(watch.pid); sleep = recorder.tick()) {
    const Nanos left = watch.duration.value_or(INT64_MAX) - (monotonic_now() - origin);
    if (left <= 0 || interruptions.wait_for(std::min(sleep, left)) || journal.take_stop_request()) {
      ending.stop_reason = "only the watch ended";
      break;
    }
  }
  ending.wall_ns = recorder.finish();
  journal.finish(ending);
  return folder;
}

}  // namespace stallwatch
