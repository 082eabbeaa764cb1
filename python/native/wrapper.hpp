// How a hook in C++ asks Python about what is rare.
#pragma once

#include "calls.hpp"

namespace stallwatch::native {

// Takes the exception that is being raised, or gives null.
PyObject* take_exception();

// Raises it again, and takes the reference. It returns null.
PyObject* raise_again(PyObject* error);

// Calls the callback of a `guard` and gives its result: None after a fault of ours, and null only with an exception
// that belongs to the job, such as Ctrl-C.
Reference ask(PyObject* guard, Arguments arguments);

// Works as `ask`, for a caller that cannot pass an exception on. It never gives null, and an exception that is being
// raised stays so. One that belongs to the job is kept for `raise_if_interrupted`.
Reference ask_later_raising(PyObject* guard, Arguments arguments);

inline constinit PyObject* kept_interruption = nullptr;
PyObject* raise_interruption(PyObject* result);

// A hook that may have used `ask_later_raising` returns its result through this, which takes the reference.
inline PyObject* raise_if_interrupted(PyObject* result) {
  return kept_interruption == nullptr ? result : raise_interruption(result);
}

}  // namespace stallwatch::native
