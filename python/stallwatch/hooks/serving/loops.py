"""Measures the lag of a listening event loop, as how late a periodic timer fires."""

from __future__ import annotations

import _thread
import _weakref
import contextvars

from ... import _native
from .. import stages
from ..notes import UNSEEN, note
from ..patching import guard, patch
from .vocabulary import LOOP_LAG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PERIOD_NS = 50_000_000
_MOST_MISSED = 1200


class _Heartbeat(_thread._local):
    loop: Any = None  # This is a weak reference.
    due_ns = 0


_here = _Heartbeat()
_has_served = False


def install(base_events: Any) -> None:
    _follow(base_events.BaseEventLoop)


def install_for_uvloop(uvloop: Any) -> None:
    _follow(uvloop.Loop)
    patch(uvloop.Loop, "create_unix_server", _listening)


def _follow(loop_type: Any) -> None:
    patch(loop_type, "create_server", _listening)
    patch(loop_type, "run_forever", _running, _stopped)


def install_for_unix(unix_events: Any) -> None:
    patch(unix_events._UnixSelectorEventLoop, "create_unix_server", _listening)


def _is_beating(loop: Any) -> bool:
    return _here.loop is not None and _here.loop() is loop


def _listening(loop: Any, /, *_args: Any, **_keywords: Any) -> None:
    global _has_served
    _has_served = True
    # The loop may belong to another thread, or may not be running yet.
    if not loop.is_closed():
        loop.call_soon_threadsafe(_start, loop, context=contextvars.Context())


def _start_beating(loop: Any) -> None:
    if not _is_beating(loop):
        _here.loop = _weakref.ref(loop)
        _native.serves()
        _set_timer(loop)


def _set_timer(loop: Any) -> None:
    _here.due_ns = _native.now() + _PERIOD_NS
    loop.call_later(_PERIOD_NS / 1e9, _beat, loop)


def _measure_lag(loop: Any) -> None:
    lag = max(_native.now() - _here.due_ns, 0)
    # The ticks that a long block skipped were late too.
    for each in range(lag, -1, -_PERIOD_NS)[:_MOST_MISSED]:
        _native.timing(LOOP_LAG + (stages.current.stage or "main"), each)
    _set_timer(loop)


def _running(loop: Any, /) -> Any:
    if _is_beating(loop) and not loop.is_running():  # Time in which the loop was stopped is not lag.
        _here.due_ns = max(_here.due_ns, _native.now())
    return loop


def _stopped(_loop: Any, _result: None, _error: BaseException | None) -> None:
    if not _has_served:
        note(UNSEEN, "asyncio's tasks and sleeps: the whole thread of a loop that does not listen is one stage")


_start = guard(_start_beating)
_beat = guard(_measure_lag)
