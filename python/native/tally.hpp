// The counts of a training loop and of its loaders. hooks/training has a subclass of each, which adds the rest.
//
// Between two of a model's operations the caches are cold, and a line of Python costs a microsecond. So the plain
// step, with one batch, one loss and one optimizer, is counted here, and Python hears only of what is not plain.
#pragma once

#include "phases.hpp"

namespace stallwatch::native {

// One pass over a loader.
struct FeedTally {
  PyObject base;
  PyObject* channel;     // null or None without workers
  int role;              // a Feed
  int scope;             // the Phase of its next fetch
  long long batch_size;  // of every batch but the last; 0 if each must be measured
  long long length;      // 0 if not known
  long long fetched;
  long long used;     // of those, by a backward pass
  long long samples;  // fetched and not yet used
  long long tokens;
  long long padding;
  long long masks;
  long long epochs_before;
};

struct LoopTally {
  PyObject base;
  PyObject* latest_feed;  // it has batches that are not yet used
  PyObject* training_feed;
  long long position;
  long long updates;
  long long passes;  // backward, in this step; likewise the next three
  long long batches;
  long long samples;
  long long tokens;
  long long padding;
  long long masks;
  double epoch;
  long long plain_until;               // the position up to which steps may be taken for plain; 0 for none
  unsigned long long plain_optimizer;  // its id
  double plain_loss;
  char has_plain_loss;
};

// Null before the hooks have made one.
LoopTally* loop_tally();

// Null for None.
inline FeedTally* feed_in(PyObject* object) {
  return object != Py_None ? reinterpret_cast<FeedTally*>(object) : nullptr;
}

inline void replace(PyObject*& held, PyObject* with) { Py_XDECREF(std::exchange(held, Py_NewRef(with))); }

}  // namespace stallwatch::native
