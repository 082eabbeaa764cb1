// Looks at torch's tensors without running an operator, so no mode, tracer or profiler sees it and no device is waited
// for.
#pragma once

#include <optional>

#include "native.hpp"
#include "steps/array.hpp"
#include "steps/batch_size.hpp"

namespace stallwatch::native {

// A subclass does not count, since it may do anything when it is asked for its shape.
bool is_plain_tensor(PyObject* object);

// Views a plain tensor through DLPack's C interface. It is empty for any other object, for a tensor with no dense
// storage, and before torch 2.10.
std::optional<steps::Array> view_in_place(PyObject* object);

// Starts to copy a single 32-bit float from an NVIDIA GPU, and returns its slot. It is null for anything else.
const std::uint32_t* start_readback(PyObject* object);

// Works as view_in_place, but asks Python where that fails. The hook must return through `raise_if_interrupted`.
std::optional<steps::Array> view_of(PyObject* object);

// Measures a loader's batch, or a model's arguments with their `keywords`. `batch_size` is the loader's own, or 0.
steps::BatchSize measure_batch(PyObject* batch, std::int64_t batch_size, PyObject* keywords = nullptr);

}  // namespace stallwatch::native
