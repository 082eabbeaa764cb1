// A stallwatch_channel as a Python object.
#pragma once

#include "native.hpp"

namespace stallwatch::native {

struct Channel {
  PyObject base;
  stallwatch_channel probe;
};

// A capacity that is not above 0 is unbounded.
Channel* new_channel(stallwatch_name name, long long capacity, std::uint64_t shared_key);

// Returns null if the object is not a Channel.
stallwatch_channel* channel_in(PyObject* object);

}  // namespace stallwatch::native
