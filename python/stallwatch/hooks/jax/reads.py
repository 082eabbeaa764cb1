"""Times each place where a training loop blocks for an array, and takes the loss when the job itself reads it."""

from __future__ import annotations

import _thread
import sys

from ... import _native
from ..ownership import find_jobs_line
from ..patching import patch, wrap
from ..training import callback
from ..training.vocabulary import FORWARD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SHORTEST_WAIT_NS = 50_000


class _Thread(_thread._local):
    is_reading = False


_thread_state = _Thread()
_published_step = 0


def install(jax: Any) -> None:
    array = sys.modules["jax._src.array"].ArrayImpl
    if not _native.put_inside(wrap(array._value.fget, begin_read, end_read, phase=FORWARD)):
        raise TypeError("an array's value cannot be hooked")
    patch(sys.modules["jax._src.numpy.array_methods"], "_item", begin_read, end_read, phase=FORWARD)
    # These two give no value, and to copy one could make the job wait.
    for owner in (array, jax):
        patch(owner, "block_until_ready", begin_read, lambda read, *_: end_read(read, None, None), phase=FORWARD)
    _native.watch_array_buffers(array)


@callback
def begin_read(array: Any = None, *_args: Any, **_keywords: Any) -> tuple[Any, int] | None:
    if _thread_state.is_reading or not _native.trains_here():
        return None
    _thread_state.is_reading = True
    return array, _native.now()


@callback
def end_read(read: tuple[Any, int], value: Any, _error: BaseException | None) -> None:
    global _published_step
    array, began = read
    try:
        if (waited := _native.now() - began) >= _SHORTEST_WAIT_NS:
            _native.timing(f"read at {find_jobs_line(sys._getframe()).rpartition('/')[2]}", waited)
        step = _native.step_of_loss(array) if value is not None else None
        if step is not None and step > _published_step:
            _published_step = step
            _native.metric("auto/loss", float(value), step)
    finally:
        _thread_state.is_reading = False
