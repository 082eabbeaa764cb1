// How a hook in C++ asks Python about what is rare.
#pragma once

#include "calls.hpp"

namespace stallwatch::native {

// Calls the callback of a `guard` and gives its result: None after a fault of ours, and null only with an exception
// that belongs to the job, such as Ctrl-C.
Reference ask(PyObject* guard, Arguments arguments);

}  // namespace stallwatch::native
