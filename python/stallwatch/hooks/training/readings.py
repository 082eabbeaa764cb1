"""Reads the numbers that python/native/metrics.cpp cannot read in place, and never waits for a device."""

from __future__ import annotations

import sys

from ..notes import UNSEEN, note
from . import callback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import Function

    # A reading is a number, or a host tensor and the event after which it holds one.
    Reading = float | tuple[Any, Any]


def unseen(function: Function) -> Function:
    """Hides what the function does with tensors from torch function modes and from tensor subclasses."""

    def hidden(*args: Any) -> Any:
        with sys.modules["torch"]._C.DisableTorchFunction():
            return function(*args)

    hidden.__name__ = function.__name__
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
    """A subclass with operators of its own is not, since to read it may do anything. A DTensor starts a collective."""
    torch, kind = sys.modules["torch"], type(tensor)
    is_plain = kind is torch.Tensor or (
        issubclass(kind, torch.Tensor) and kind.__torch_dispatch__ is torch._C._disabled_torch_dispatch_impl
    )
    return is_plain and is_readable_now()


def _read_tensor(tensor: Any) -> Reading | None:
    """Call it unseen."""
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


@callback
@unseen
def read_copy(reading: tuple[Any, Any]) -> float | None:
    """Returns None until the copy has arrived."""
    if sys.modules["torch"].cuda.is_current_stream_capturing() or not is_readable_now() or not reading[1].query():
        return None
    return float(reading[0].item().real)


@callback
def read_number(value: Any) -> Reading | None:
    """Returns None for anything but a single number."""
    if isinstance(value, (int, float)):
        return float(value) if not isinstance(value, int) or value.bit_length() < 1000 else None
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch is not None and isinstance(value, torch.Tensor):
        with torch._C.DisableTorchFunction():
            return _read_tensor(value)
    if numpy is not None and isinstance(value, (numpy.generic, numpy.ndarray)):
        return float(value.item()) if value.size == 1 and value.dtype.kind in "biuf" else None
    return None


@callback
@unseen
def read_losses(outputs: Any) -> tuple[Reading | None, bool] | None:
    """Returns the sum of their means, which is finite only if every element is, and whether any is a matrix."""
    torch = sys.modules["torch"]
    tensors = outputs if type(outputs) in (list, tuple) else (outputs,)
    if len(tensors) == 1 and (reading := _read_tensor(tensors[0])) is not None:
        return reading, False
    if not tensors or not all(map(is_readable, tensors)):
        return None
    first = tensors[0]
    for each in tensors:
        is_dense = each.layout == torch.strided and not each.is_nested
        if not (is_dense and each.is_floating_point() and each.numel() and each.device == first.device):
            return None
    if not first.is_cpu and (not first.is_cuda or torch.cuda.is_current_stream_capturing()):
        return None
    wide = torch.float64 if first.dtype == torch.float64 else torch.float32
    means = [each.detach().mean(dtype=wide) for each in tensors]
    has_matrix = any(each.dim() > 1 for each in tensors)
    return _read_tensor(sum(means[1:], means[0])), has_matrix


@callback
@unseen
def find_divisor(loss: Any) -> float:
    """Returns what the last few operators of a loss divided it by, as its autograd graph has it."""
    return _divisor_of(loss.grad_fn, depth=6) if is_readable(loss) else 1.0


def _divisor_of(node: Any, depth: int) -> float:
    kind = type(node).__name__ if depth > 0 else ""
    if kind == "AddBackward0":
        first, second = (_divisor_of(term, depth - 1) for term, _ in node.next_functions)
        return first if first == second else 1.0
    if kind not in ("DivBackward0", "MulBackward0") or node.next_functions[1][0] is not None:
        return 1.0
    # To unpack a tensor that the job's own hook has packed could run a part of the model again.
    other = node._saved_other if getattr(node._raw_saved_other, "unpack_hook", None) is None else None
    number = _read_tensor(other) if other is not None and other.is_cpu else None
    if not isinstance(number, float) or number == 0:
        return 1.0
    return _divisor_of(node.next_functions[0][0], depth - 1) * (number if kind == "DivBackward0" else 1 / number)
