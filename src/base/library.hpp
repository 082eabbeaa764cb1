// Functions of a library that is opened at run time, and never closed.
#pragma once

#include <dlfcn.h>

namespace stallwatch {

// Called as the function is. `Function` is its type, from the vendor's header; one that is absent returns `Absent`.
template <class Function, auto Absent>
class Imported {
 public:
  Imported(void* library, const char* name)
      : function_(library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr) {}

  explicit operator bool() const { return function_ != nullptr; }
  auto operator()(auto... arguments) const { return function_ != nullptr ? function_(arguments...) : Absent; }

 private:
  Function* function_;
};

}  // namespace stallwatch
