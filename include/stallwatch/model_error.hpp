// The exceptions that loading or running a model throws.
#pragma once

#include <stallwatch/model.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace stallwatch {

class ModelError : public std::runtime_error {
 public:
  explicit ModelError(const stallwatch_error& error) : runtime_error(error.message), code(error.code) {}

  stallwatch_error_code code;
};

template <stallwatch_error_code Code>
class ModelErrorOf : public ModelError {
  using ModelError::ModelError;
};

using NotFound = ModelErrorOf<STALLWATCH_NOT_FOUND>;
using NotAFile = ModelErrorOf<STALLWATCH_NOT_A_FILE>;
using NotAModel = ModelErrorOf<STALLWATCH_NOT_A_MODEL>;
using NotLoaded = ModelErrorOf<STALLWATCH_NOT_LOADED>;
using ProviderUnavailable = ModelErrorOf<STALLWATCH_PROVIDER_UNAVAILABLE>;
using InferenceFailed = ModelErrorOf<STALLWATCH_INFERENCE_FAILED>;
using TooLarge = ModelErrorOf<STALLWATCH_TOO_LARGE>;

class WrongInput : public ModelError {
 public:
  explicit WrongInput(const stallwatch_error& error)
      : ModelError(error), name(error.name), expected(error.expected), given(error.given) {}

  std::string name;
  std::string expected;
  std::string given;
};

namespace detail {

[[noreturn]] inline void refuse(const std::string& name, const std::string& expected, const std::string& given) {
  const std::string message = "'" + name + "': expected " + expected + ", given " + given;
  throw WrongInput({STALLWATCH_WRONG_INPUT, message.c_str(), name.c_str(), expected.c_str(), given.c_str()});
}

inline void check(stallwatch_error* raw) {
  if (raw == nullptr) return;
  const std::unique_ptr<stallwatch_error, void (*)(stallwatch_error*)> error(raw, stallwatch_error_free);
  switch (error->code) {
    case STALLWATCH_NOT_FOUND: throw NotFound(*error);
    case STALLWATCH_NOT_A_FILE: throw NotAFile(*error);
    case STALLWATCH_NOT_A_MODEL: throw NotAModel(*error);
    case STALLWATCH_NOT_LOADED: throw NotLoaded(*error);
    case STALLWATCH_WRONG_INPUT: throw WrongInput(*error);
    case STALLWATCH_PROVIDER_UNAVAILABLE: throw ProviderUnavailable(*error);
    case STALLWATCH_TOO_LARGE: throw TooLarge(*error);
    default: throw InferenceFailed(*error);
  }
}

}  // namespace detail
}  // namespace stallwatch
