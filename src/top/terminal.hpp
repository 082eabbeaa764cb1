// Puts the terminal in full-screen mode, and restores it on every exit and while the program is suspended.
//
// This replaces FTXUI's own loop, so that an idle dashboard sleeps and sends only the rows that have changed.
#pragma once

#include "dashboard/state.hpp"
#include "view/terminal.hpp"

namespace stallwatch::top {

// Returns the size of stdout, or 80 by 24.
dashboard::Size terminal_size();

class Terminal {
 public:
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // Appends what is typed within that time. Returns false once the terminal is gone.
  bool wait(Nanos longest, std::string& typed);
  // Returns whether it has been resized or restored since the last call.
  bool needs_redraw();
  // Sends only the rows that have changed.
  void show(const Lines& rows);

 private:
  Lines shown_;
};

}  // namespace stallwatch::top
