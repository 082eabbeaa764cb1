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
    from collections.abc import Callable, Sequence
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

    # A number, or a host tensor and the event after which it holds one.
    Reading = float | tuple[Any, Any]

_MOST_IN_FLIGHT = 4096

in_flight: deque[tuple[str, Sequence[Reading], float, int]] = deque(maxlen=_MOST_IN_FLIGHT)


def unseen(function: Function) -> Function:
    """Hides what the function does with tensors from torch function modes and from tensor subclasses."""

    def hidden(*args: Any, **keywords: Any) -> Any:
        with sys.modules["torch"]._C.DisableTorchFunction():
            return function(*args, **keywords)

    return hidden  # type: ignore[return-value]


def is_being_traced() -> bool:
    """The JIT's tracer records even the reading of a shape. This asks in a way that our hook on models does not see."""
    return bool(sys.modules["torch"]._C._dispatch_tls_is_dispatch_key_included("Tracer"))


def is_readable_now() -> bool:
    """Under vmap, make_fx, the JIT and their like a tensor may have no value, and whatever is done to it is seen."""
    built_in = sys.modules["torch"]._C
    return not (
        built_in._len_torch_dispatch_stack() or built_in._are_functorch_transforms_active() or is_being_traced()
    )


def is_readable(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    if not is_readable_now():
        return False
    # To read a subclass with operators of its own may do anything: a DTensor would start a collective.
    kind = type(tensor)
    return kind is torch.Tensor or (
        issubclass(kind, torch.Tensor) and kind.__torch_dispatch__ is torch._C._disabled_torch_dispatch_impl
    )


@unseen
def read_tensor(tensor: Any) -> Reading | None:
    torch = sys.modules["torch"]
    if not is_readable(tensor) or tensor.numel() != 1:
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


def read_mean(tensors: Sequence[Any]) -> Reading | None:
    """The sum of their means, which is finite only if every element is. Call it unseen."""
    torch = sys.modules["torch"]
    if not all(is_readable(each) and each.is_floating_point() and each.numel() for each in tensors):
        return None
    first = tensors[0]
    if any(each.layout != torch.strided or each.is_nested or each.device != first.device for each in tensors):
        return None
    if not first.is_cpu and (not first.is_cuda or torch.cuda.is_current_stream_capturing()):
        return None
    wide = torch.float64 if first.dtype == torch.float64 else torch.float32
    means = [each.detach().mean(dtype=wide) for each in tensors]
    return read_tensor(sum(means[1:], means[0]))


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


def is_known_bad(reading: Reading) -> bool:
    """Whether it has arrived, and is NaN or infinite. Call it unseen."""
    if not isinstance(reading, float):
        if not is_readable_now() or sys.modules["torch"].cuda.is_current_stream_capturing() or not reading[1].query():
            return False
        reading = float(reading[0].item())
    return reading - reading != 0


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


@unseen
def publish_arrivals() -> None:
    if not in_flight or sys.modules["torch"].cuda.is_current_stream_capturing() or not is_readable_now():
        return
    while in_flight and all(isinstance(each, float) or each[1].query() for each in in_flight[0][1]):
        name, readings, factor, step = in_flight.popleft()
        publish(name, [each if isinstance(each, float) else float(each[0].item()) for each in readings], factor, step)
