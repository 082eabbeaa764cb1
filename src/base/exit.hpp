// The one place where errors reach the user.
#pragma once

#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"

namespace stallwatch {

// Prints one line to stderr, prefixed with "stallwatch: ".
inline void tell(std::string_view message) { std::fputs(("stallwatch: " + printable(message) + '\n').c_str(), stderr); }

int exit_status_of(const auto& program) {
  try {
    return program();
  } catch (const Error& error) {
    tell(error.what());
    return error.exit_status();
  } catch (const std::exception& error) {
    tell(error.what());
    return 1;
  }
}

}  // namespace stallwatch
