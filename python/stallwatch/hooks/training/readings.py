"""Turns numbers and tensors into metric points, and never waits for a device.

A GPU tensor is copied to the host behind the work that is queued already, and published once that copy has arrived.
"""

from __future__ import annotations

import sys
from collections import deque

from ... import _native
from ..notes import UNSEEN, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    # A number, or a host tensor and the event after which it holds one.
    Reading = float | tuple[Any, Any]

_MOST_IN_FLIGHT = 4096

in_flight: deque[tuple[str, Sequence[Reading], float, int]] = deque(maxlen=_MOST_IN_FLIGHT)


def is_being_transformed() -> bool:
    """Under vmap, make_fx and their like a tensor may have no value, and whatever is done to it is seen."""
    built_in = sys.modules["torch"]._C
    return bool(built_in._len_torch_dispatch_stack() or built_in._are_functorch_transforms_active())


def read_tensor(tensor: Any) -> Reading | None:
    torch = sys.modules["torch"]
    # To read a subclass may do anything: a DTensor would start a collective.
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or is_being_transformed() or tensor.numel() != 1:
        return None
    if tensor.is_cpu:
        value = tensor.item()
        return None if type(value) is complex else float(value)
    if not tensor.is_cuda:
        note(UNSEEN, f"the loss and other tensors on {tensor.device.type}: to read them would wait for the device")
        return None
    if torch.cuda.is_current_stream_capturing():
        return None
    copy = tensor.detach().to("cpu", non_blocking=True)
    return copy, torch.cuda.current_stream(tensor.device).record_event()


def read(value: Any) -> Reading | None:
    """None for what is no single number."""
    if isinstance(value, (int, float)):
        return float(value) if not isinstance(value, int) or value.bit_length() < 1000 else None
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch is not None and isinstance(value, torch.Tensor):
        return read_tensor(value)
    if numpy is not None and isinstance(value, (numpy.generic, numpy.ndarray)):
        return float(value.item()) if value.size == 1 and value.dtype.kind in "biuf" else None
    return None


def publish(name: str, readings: Sequence[Reading], factor: float, step: int) -> None:
    """Their sum, times the factor."""
    total = 0.0
    for reading in readings:
        if type(reading) is not float:
            in_flight.append((name, readings, factor, step))
            return
        total += reading
    _native.metric(name, total * factor, step)


def publish_value(name: str, value: Any, step: int) -> None:
    if (reading := read(value)) is not None:
        publish(name, (reading,), 1.0, step)


def publish_arrivals() -> None:
    if not in_flight or sys.modules["torch"].cuda.is_current_stream_capturing():
        return
    while in_flight and all(isinstance(each, float) or each[1].query() for each in in_flight[0][1]):
        name, readings, factor, step = in_flight.popleft()
        publish(name, [each if isinstance(each, float) else float(each[0].item()) for each in readings], factor, step)
