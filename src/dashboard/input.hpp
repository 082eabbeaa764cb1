// What keys and the mouse do to a scene.
#pragma once

#include "dashboard/frame.hpp"

namespace stallwatch::dashboard {

struct Input {
  std::string key;  // a character, or a name such as "up", "enter", "click" or "wheel up"
  int column = 0;   // of the mouse
  int row = 0;
};

// Cuts the whole ones off what a terminal has sent.
std::vector<Input> take_inputs(std::string& bytes);

// What is left for the caller to do.
enum class Wish : std::uint8_t { nothing, quit, start_job, start_again, stop, confirm };

// `picture` is the frame that the user saw.
Wish react(Scene& scene, const Input& input, const Picture& picture);

// After the list or the size has changed. A selection on the latest run, which was `was_first`, moves on to a later
// one.
void keep_in_sight(Scene& scene, const std::string& was_first);

}  // namespace stallwatch::dashboard
