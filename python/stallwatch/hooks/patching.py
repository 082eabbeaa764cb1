"""Puts callbacks around a library's function. python/native/wrapper.cpp says how they are called."""

from __future__ import annotations

import os
import sys

from .. import _native
from .notes import UNSEEN, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Before = Callable[..., Any]
    After = Callable[[Any, Any, BaseException | None], object]

NO_WAIT = -1
GET = _native.Wait.STALLWATCH_WAIT_GET
PUT = _native.Wait.STALLWATCH_WAIT_PUT
LOCK = _native.Wait.STALLWATCH_WAIT_LOCK
CONDITION = _native.Wait.STALLWATCH_WAIT_CONDITION
FUTURE = _native.Wait.STALLWATCH_WAIT_FUTURE
JOIN = _native.Wait.STALLWATCH_WAIT_JOIN

_OUR_FOLDER = os.path.dirname(__file__)


def wrap(
    function: Callable[..., Any],
    before: Before | None = None,
    after: After | None = None,
    *,
    waits_for: int = NO_WAIT,
    blocks: bool = False,
    phase: int = -1,
) -> _native.Wrapper:
    """Returns a wrapper. With `blocks` the whole call is a wait; otherwise `waits_for` labels any wait inside it.

    With `phase` the call is that phase of a training loop, unless `before` returns None.
    """
    return _native.Wrapper(function, before, after, is_fault, waits_for, blocks, phase)


def patch(
    owner: object,
    name: str,
    before: Before | None = None,
    after: After | None = None,
    *,
    waits_for: int = NO_WAIT,
    blocks: bool = False,
    phase: int = -1,
) -> None:
    """Hooks a Python or built-in function in place, and so under all its names. See `wrap` for the options.

    An inherited function, or any other callable, is instead replaced by a wrapper that imitates it.
    """
    function = getattr(owner, name)
    held = vars(owner).get(name) if isinstance(owner, (type, type(os))) else None
    if (type(held).__module__, type(held).__name__) == ("functools", "partialmethod"):
        function = held = held.func  # type: ignore[union-attr]  # it makes a new function at each look-up
    wrapper = wrap(function, before, after, waits_for=waits_for, blocks=blocks, phase=phase)
    is_own = function is (held.__func__ if type(held) is staticmethod else held)
    if not (is_own and _native.put_inside(wrapper)):
        setattr(owner, name, wrapper)


def patch_getter(attribute: property, after: After) -> None:
    """Hooks the reading of a property that is written in Python."""
    if attribute.fget is None or not _native.put_inside(wrap(attribute.fget, after=after)):
        raise TypeError("a property's getter cannot be hooked")


def guard(callback: Before) -> _native.Wrapper:
    """Wraps a callback of ours that other code calls. Its errors never escape, and only our C++ gets its result."""
    return wrap(_native.nothing, callback)


def at_exit(callback: Before) -> None:
    """Registers a guarded callback, and leaves `atexit` out of `sys.modules` unless the job has imported it."""
    was_imported = "atexit" in sys.modules
    import atexit

    if not was_imported:
        del sys.modules["atexit"]
    atexit.register(guard(callback))


def is_fault(error: BaseException, report: bool = True) -> bool:
    """Returns whether a callback raised this itself, since the job's signal handlers also run inside our frames."""
    entry = error.__traceback__
    while entry is not None and not _is_signal_handler(entry.tb_frame):
        entry = entry.tb_next
    # Another thread can inject only a bare exception class, as timeout libraries do. Our own errors have arguments.
    is_injected = not error.args and not isinstance(error, (MemoryError, StopIteration))
    if entry is not None or is_injected or not isinstance(error, Exception):
        error.__traceback__ = entry
        return False
    if report:
        where = error.__traceback__.tb_frame.f_code.co_filename if error.__traceback__ else __file__
        note(UNSEEN, f"a hook in {where.rpartition('/')[2]} failed and is off: {error!r}")
    return True


def _is_signal_handler(frame: FrameType) -> bool:
    """Recognizes a signal handler by its argument, which is the frame that it interrupted."""
    if frame.f_code.co_filename.startswith(_OUR_FOLDER):
        return False
    interrupted = frame.f_back
    return interrupted is not None and any(
        value is interrupted or (type(value) is tuple and any(item is interrupted for item in value))
        for value in frame.f_locals.values()
    )
