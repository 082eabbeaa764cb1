"""Names the stage that a function, thread or process stands for, and makes this thread a part of it."""

from __future__ import annotations

import _thread
import os

from .. import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Their threads do chores for the stage that started them.
_LIBRARIES = ("multiprocessing", "concurrent", "asyncio", "logging", "tqdm", "wandb", "sentry_sdk", "debugpy")

# The function that first took each name.
_owners = {"main": ""}


class _Current(_thread._local):
    stage: str | None = "main"


current = _Current()


def name_of(function: Any) -> str:
    function = unwrap(function)
    if not hasattr(function, "__name__"):
        return type(function).__name__
    name: str = function.__name__
    if name == "<lambda>":
        return f"{os.path.basename(function.__code__.co_filename)}:{function.__code__.co_firstlineno}"
    qualified: str = getattr(function, "__qualname__", name)
    if name in ("run", "__call__") and hasattr(function, "__self__"):
        return type(function.__self__).__name__
    if _owners.setdefault(name, qualified) == qualified:
        return name
    return f"{name}()" if name == qualified else qualified.replace(".<locals>", "")


def unwrap(function: Any) -> Any:
    """The function that does the work, from inside partials and the helpers of pools and asyncio."""
    while hasattr(type(function), "func") and hasattr(type(function), "keywords"):
        is_helper = getattr(function.func, "__qualname__", "") in ("Context.run", "_process_chunk")
        function = function.args[0] if is_helper and function.args else function.func
    return function


def enter(worker: Any, plain_run: Any, starter: str | None) -> None:
    """Runs first in a new Thread or Process, whose class has `plain_run` unless it has its own."""
    own_run = type(worker).run
    target = getattr(worker, "_target", None) if own_run is plain_run else None
    origin = str(getattr(own_run if target is None else unwrap(target), "__module__", ""))
    role = f"{origin}.{getattr(target, '__name__', '')}"
    if role == "concurrent.futures.thread._worker":
        assist(None, muted=False)
    elif role in ("multiprocessing.pool.worker", "concurrent.futures.process._process_worker"):
        from . import tasks

        tasks.follow_worker(worker)
        assist(None, muted=False)
    elif origin.partition(".")[0] in _LIBRARIES:
        assist(starter, muted=True)
    else:
        become(type(worker).__name__ if target is None else name_of(target))


def become(stage: str) -> None:
    current.stage = stage
    _native.stage(stage)


def assist(stage: str | None, muted: bool) -> None:
    current.stage = stage
    _native.assist(stage, muted)
