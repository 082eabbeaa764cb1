// Decodes keys and mouse events, and applies them to the dashboard's state.
#pragma once

#include "dashboard/frame.hpp"

namespace stallwatch::dashboard {

struct Input {
  std::string key;  // This is a character, or a name such as "up", "enter", "click" or "wheel up".
  int column = 0;   // The column and row are those of the mouse.
  int row = 0;
};

// Removes the complete inputs from `bytes`, and leaves an incomplete escape sequence there.
std::vector<Input> take_inputs(std::string& bytes);

// An action is what the caller must do about an input.
enum class Action : std::uint8_t { nothing, quit, start_job, rerun, stop, confirm };

// `frame` is the frame that the user saw.
Action apply_input(State& state, const Input& input, const RenderedFrame& frame);

// Call this after the list or the size has changed. If the selection was on `was_first`, it moves to the latest run.
void keep_selection_visible(State& state, const std::string& was_first);

}  // namespace stallwatch::dashboard
