// Reads the job's numbers and publishes them as metrics, and never waits for a device.
//
// A number on the host is read in place. One on a GPU is copied behind the work that is queued already, and its metric
// is published once the copy has arrived. A hook that uses these must return through `raise_if_interrupted`.
#pragma once

#include "native.hpp"
#include "steps/losses.hpp"

namespace stallwatch::native {

// It is empty for anything but a single number.
std::optional<steps::Reading> read_number(PyObject* value);

// Reads the tensor, or the tuple or list of tensors, that a backward pass or a loss scaler is given.
steps::Loss read_loss(PyObject* outputs, bool wants_divisor);

// Reads an optimizer's identity and learning rate. None stands for no optimizer.
steps::Update read_update(PyObject* optimizer);

// It runs no Python code.
void publish_metric(const steps::MetricPoint& point);

// Collects the copies that have arrived, and publishes the metrics that were waiting for them.
void publish_arrivals();

// It is empty until `publish_arrivals` has collected the reading.
std::optional<double> arrived_value(const steps::Reading& reading);

void forget_pending_metrics();

}  // namespace stallwatch::native
