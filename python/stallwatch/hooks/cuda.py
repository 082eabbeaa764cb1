"""torch on a GPU: where the host waits for it, its stream, its memory, and room for torch's own profiler."""

from __future__ import annotations

import os
import sys

from .. import _native
from .notes import UNSEEN, WARNING, describe_error, note
from .patching import guard, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ALLOCATED, _RESERVED = _native.MemoryKind.allocated, _native.MemoryKind.reserved
_MOST_STREAMS = 8

_is_installed = False
_stream: int | None = None
_streams_followed = 0
_first_read_at = 0.0
_next_read_at = 0.0


def install(torch: Any) -> None:
    global _is_installed
    built_in = torch._C
    if not _native.watch_device_waits(built_in.TensorBase, built_in._has_torch_function_unary, guard(report_memory)):
        raise TypeError("a tensor's methods cannot be timed")
    for name in ("_cuda_synchronize", "_CudaStreamBase", "_CudaEventBase"):
        if hasattr(built_in, name):
            _native.watch_synchronize(getattr(built_in, name))
    _is_installed = True


def install_for_memory_errors(torch: Any) -> None:
    """Notes an out-of-memory error as it is made, since the job may catch it and go on."""

    def raising(error: BaseException, *_: Any) -> None:
        note(WARNING, describe_error(error))
        report_memory(at_once=True)

    patch(torch.cuda.OutOfMemoryError, "__init__", after=raising)


def install_for_profilers(torch: Any) -> None:
    if not os.environ.get("CUDA_INJECTION64_PATH", "").endswith("libstallwatch.so"):
        return

    def starting(*_args: Any, **_keywords: Any) -> None:
        _native.yield_cupti()
        note(UNSEEN, "kernels: the job started torch.profiler, so stallwatch gave way; import its trace")

    patch(torch.autograd.profiler.profile, "_prepare_trace", starting)


def time_phases(device: Any) -> None:
    """Has the device time the phases of the training loop on this thread, whose loss is on that GPU."""
    global _stream, _streams_followed
    cuda = sys.modules["torch"].cuda
    _stream, _streams_followed = None, 0
    if not _is_installed or not cuda.is_initialized():
        return
    if (device.index or 0) != cuda.current_device():
        note(UNSEEN, f"the phases on {device}, which is not the current device; call torch.cuda.set_device")
    else:
        _follow_stream()


def _follow_stream() -> None:
    """A loop may warm up on one stream and go on in another."""
    global _stream, _streams_followed
    stream = sys.modules["torch"].cuda.current_stream().cuda_stream
    if stream == _stream or _streams_followed == _MOST_STREAMS:
        return
    _stream, _streams_followed = stream, _streams_followed + 1
    if not _native.time_stream(stream):
        note(UNSEEN, "the phases on the GPU: the loop's thread has no context of NVIDIA's driver")


def report_memory(at_once: bool = False) -> None:
    """Reports now and then on the GPU where torch holds most. The counters are the job's, so they are never reset."""
    global _first_read_at, _next_read_at
    now = _native.now() / 1e9
    if not _is_installed or (now < _next_read_at and not at_once):
        return
    _first_read_at = _first_read_at or now
    _next_read_at = now + min(max((now - _first_read_at) / 10, 0.2), 5)
    cuda = sys.modules["torch"].cuda
    if not cuda.is_initialized():
        return
    if _stream is not None and _native.trains_here():
        _follow_stream()
    by_device = [cuda.memory_stats_as_nested_dict(device) for device in range(cuda.device_count())]
    reserving = [(each["reserved_bytes"]["all"]["current"], device) for device, each in enumerate(by_device) if each]
    most_reserved, device = max(reserving, default=(0, 0))
    if not most_reserved:
        return
    total = cuda.get_device_properties(device).total_memory
    for pool, name in ((_ALLOCATED, "allocated_bytes"), (_RESERVED, "reserved_bytes")):
        amounts = by_device[device][name]["all"]
        held = amounts["current"]
        _native.report_pool(pool, held, amounts["peak"], total - held, most_reserved - held)
