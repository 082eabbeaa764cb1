// The terminal as the dashboard holds it. It is given back on every exit, and while the program is suspended.
//
// In place of FTXUI's own loop, so that an idle dashboard sleeps and sends only the rows that have changed.
#pragma once

#include "dashboard/scene.hpp"
#include "view/terminal.hpp"

namespace stallwatch::top {

// Of stdout, or 80 by 24.
dashboard::Size terminal_size();

class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // Appends what is typed within that time. False once the terminal is gone.
  bool wait(Nanos longest, std::string& typed);
  // Whether it has been resized or given back since the last call.
  bool needs_painting();
  // Sends only the rows that have changed.
  void show(const Lines& rows);

 private:
  Lines shown_;
};

}  // namespace stallwatch::top
