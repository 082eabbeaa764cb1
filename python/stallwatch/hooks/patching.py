"""Puts callbacks around a library's function. python/native/wrapper.cpp says how they are called."""

from __future__ import annotations

import os

from .. import _native
from .notes import UNSEEN, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Before = Callable[..., Any]
    After = Callable[[Any, Any, BaseException | None], object]

# As stallwatch_wait numbers them.
NO_WAIT, GET, PUT, LOCK, CONDITION, FUTURE, JOIN = range(-1, 6)

_OUR_FOLDER = os.path.dirname(__file__)

_installed: dict[tuple[object, str], tuple[_native.Wrapper, Any]] = {}
_disguise: Callable[[_native.Wrapper, Any], Any] | None = None


def wrap(
    function: Callable[..., Any],
    before: Before | None = None,
    after: After | None = None,
    *,
    waits_for: int = NO_WAIT,
    blocks: bool = False,
    phase: int = -1,
) -> _native.Wrapper:
    """With `blocks` the whole call is a wait; without, `waits_for` labels any wait inside it.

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
    original = getattr(owner, name)
    put_in_place(owner, name, wrap(original, before, after, waits_for=waits_for, blocks=blocks, phase=phase), original)


def put_in_place(owner: object, name: str, wrapper: _native.Wrapper, original: Any) -> None:
    if _disguise is not None:
        setattr(owner, name, _disguise(wrapper, original))
        return
    setattr(owner, name, wrapper)
    if isinstance(owner, (type, type(os))):  # to list an instance would keep it alive
        # Of one that is patched twice, the first original.
        _installed[owner, name] = (wrapper, _installed.get((owner, name), (None, original))[1])


def disguise_all(disguise: Callable[[_native.Wrapper, Any], Any]) -> None:
    """Puts `disguise(wrapper, original)` in the place of every patch, and of those to come."""
    global _disguise
    _disguise = disguise
    while _installed:
        (owner, name), (wrapper, original) = _installed.popitem()
        if vars(owner).get(name) is wrapper:
            put_in_place(owner, name, wrapper, original)


def guard(callback: Before) -> _native.Wrapper:
    """A callback of ours that others call. It returns None, and its faults never reach them."""
    return wrap(_native.nothing, callback)


def is_fault(error: BaseException, report: bool = True) -> bool:
    """Whether a callback raised this itself. The job's signal handlers also run inside our frames."""
    entry = error.__traceback__
    while entry is not None and not _is_signal_handler(entry.tb_frame):
        entry = entry.tb_next
    if entry is not None or not isinstance(error, Exception):
        error.__traceback__ = entry
        return False
    if report:
        where = error.__traceback__.tb_frame.f_code.co_filename if error.__traceback__ else __file__
        note(UNSEEN, f"a hook in {os.path.basename(where)} failed and is off: {error!r}")
    return True


def _is_signal_handler(frame: FrameType) -> bool:
    """A handler is given the frame that it interrupts."""
    if frame.f_code.co_filename.startswith(_OUR_FOLDER):
        return False
    interrupted = frame.f_back
    return interrupted is not None and any(
        value is interrupted or (type(value) is tuple and any(item is interrupted for item in value))
        for value in frame.f_locals.values()
    )
