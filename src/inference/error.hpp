// The error that loading or running a model throws.
#pragma once

#include <stallwatch/model.h>

#include "base/error.hpp"

namespace stallwatch::inference {

class ModelError : public Error {
 public:
  ModelError(stallwatch_error_code cause, const std::string& message)
      : Error(message, cause == STALLWATCH_INFERENCE_FAILED ? 1 : 2), code(cause) {}

  stallwatch_error_code code;
  std::string name;
  std::string expected;
  std::string given;
};

inline ModelError wrong_input(const std::string& name, const std::string& expected, const std::string& given,
                              const char* what = "input") {
  ModelError error(STALLWATCH_WRONG_INPUT,
                   std::string(what) + " '" + name + "': expected " + expected + ", given " + given);
  error.name = name;
  error.expected = expected;
  error.given = given;
  return error;
}

}  // namespace stallwatch::inference
