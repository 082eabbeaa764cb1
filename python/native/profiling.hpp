// Tells hooks/profiling of each step and each module's call, but only while a profile is wanted or under way.
#pragma once

#include "training.hpp"

namespace stallwatch::native {

// Says that this process can be profiled, and looks whether the recorder wants that.
void look_for_profile_request();

// A step has ended. Outside a training loop, `model` is about to be called instead.
void pass_step_edge(PyObject* model = Py_None);

// Begins the annotation of a module's call, and returns it, or null. `end_annotation` takes over the reference.
PyObject* begin_annotation(PyObject* module);
void end_annotation(PyObject* annotation);

}  // namespace stallwatch::native
