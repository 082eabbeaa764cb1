// list_events SUMMARY prints a host's events: process, thread, nanoseconds, kind, argument and subject, between tabs.
#include <cstdio>
#include "store/detail_store.hpp"

int main(int argc, char** argv) {
  using namespace stallwatch;
  if (argc != 2) return 2;
  Names names;
  const auto list = [&](const ThreadEvents& stretch) {
    for (const Event& event : stretch.events) {
      const std::string subject = subject_is_name(event.kind) ? names[event.subject] : std::to_string(event.subject);
      std::printf("%d\t%d\t%ld\t%d\t%u\t%s\n", stretch.thread.id.pid, stretch.thread.id.tid, event.time,
                  static_cast<int>(event.kind), event.arg, subject.c_str());
    }
  };
  DetailReader(argv[1], names).read({.events = list, .slice = [](const Slice&) {}});
}
