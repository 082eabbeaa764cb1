// Starting and stopping jobs from the dashboard. Each is asked about first.
#pragma once

#include <functional>

#include "dashboard/input.hpp"
#include "top/board.hpp"

namespace stallwatch::top {

class Orders {
 public:
  // `command` is stallwatch's own.
  Orders(Board& board, std::string command) : board_(board), command_(std::move(command)) {}

  // Whatever goes wrong becomes a notice.
  void serve(dashboard::Wish wish);

 private:
  void ask(dashboard::Wish wish);

  Board& board_;
  std::string command_;
  std::function<void()> asked_about_;
};

}  // namespace stallwatch::top
