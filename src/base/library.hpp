// Calls functions of a library that is loaded at run time and never unloaded.
#pragma once

#include <dlfcn.h>

namespace stallwatch {

// A callable symbol. `Function` is its type from the vendor's header. Calling a missing symbol returns `Absent`.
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
