"""Names the stage that a function, thread or process represents, and assigns the current thread to it."""

from __future__ import annotations

import _thread

from .. import _native
from .ownership import is_housekeeping, is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These modules' threads are helpers of the stage that started them.
_STANDARD_HELPERS = ("multiprocessing", "concurrent", "asyncio", "logging")

# The function that first took each name.
_owners = {"main": ("", "")}

# The stage of each live thread that has one, by the thread's id.
running: dict[int, str] = {}

_Function: Any = type(lambda: None)
_Method: Any = type((lambda _: None).__get__(object()))


class _Current(_thread._local):
    stage: str | None = "main"


current = _Current()


def peek(thing: Any, name: str) -> Any:
    """Returns an attribute or None, without running the job's `__getattr__`, which a proxy turns into a remote call.

    Hooks use this and not vars(), which gives an object a dictionary and so slows down all later use of its attributes.
    """
    if type(thing) is _Method and name not in ("__self__", "__func__"):
        return peek(thing.__func__, name)
    if type(thing) is _native.Wrapper:
        return getattr(thing, name, None)
    try:
        return object.__getattribute__(thing, name)
    except AttributeError:
        return None


def name_of(function: Any, arguments: Any = ()) -> str:
    function = unwrap(function)
    name = peek(function, "__name__")
    if type(name) is not str:
        return type(function).__name__
    if name == "<lambda>" and (code := peek(function, "__code__")):
        return f"{code.co_filename.rpartition('/')[2]}:{code.co_firstlineno}"
    if name in ("run", "__call__") and type(function) is _Method:
        return type(function.__self__).__name__
    # A generic worker that runs different functions concurrently gets a stage for each.
    handed = ", ".join(name_of(each) for each in arguments if issubclass(type(each), (_Function, _Method)))
    identity = (str(peek(function, "__qualname__") or name).replace(".<locals>", ""), handed)
    owner = _owners.setdefault(name, identity)
    if owner == identity or (owner[0] == identity[0] and name not in running.values()):
        _owners[name] = identity
        return name
    return identity[0] if identity[0] not in (name, owner[0]) else f"{name}({handed})"


def unwrap(function: Any) -> Any:
    """Returns the function inside any partials."""
    while hasattr(type(function), "func") and hasattr(type(function), "keywords"):
        function = function.func
    return function


def enter(
    worker: Any, plain_run: Any, starter: str | None, is_daemon: bool = False, is_a_librarys: bool = False
) -> None:
    """Runs first in a new Thread or Process. `plain_run` is the base class's `run` method.

    A daemon that a library starts on its own code is a helper, until it moves one of the job's items.
    """
    own_run = type(worker).run
    target = peek(worker, "_target") if own_run is plain_run else None
    origin = str(peek(own_run if target is None else unwrap(target), "__module__"))
    role = f"{origin}.{peek(target, '__name__')}"
    if role == "concurrent.futures.thread._worker":
        assist(None, muted=False)
    elif role in ("multiprocessing.pool.worker", "concurrent.futures.process._process_worker"):
        from . import tasks

        tasks.follow_worker(worker)
        assist(None, muted=False)
    elif role == "socketserver.process_request_thread":
        become(name_of_handler(peek(peek(target, "__self__"), "RequestHandlerClass")), is_daemon)
    elif origin.partition(".")[0] in _STANDARD_HELPERS or is_housekeeping(origin):
        assist(starter, muted=True)
    else:
        arguments = worker._args if target is not None and type(worker._args) in (tuple, list) else ()
        stage = type(worker).__name__ if target is None else name_of(target, arguments)
        functions = (own_run, target, peek(worker, "function"), *arguments)  # A Timer has a `function`.
        if is_daemon and is_a_librarys and not any(map(_is_the_jobs, functions)):
            assist(starter, muted=True, stage_if_it_works=stage)
        else:
            become(stage, is_daemon)


def _is_the_jobs(function: Any) -> bool:
    code = peek(unwrap(function), "__code__")
    return type(code) is type(peek.__code__) and not is_library(code.co_filename)


def name_of_handler(handler: Any) -> str:
    handler = unwrap(handler)
    return handler.__name__ if isinstance(handler, type) else name_of(handler)


def become(stage: str, is_daemon: bool = False) -> None:
    current.stage = stage
    running[_thread.get_ident()] = stage
    _native.stage(stage, is_daemon)


def assist(stage: str | None, muted: bool, stage_if_it_works: str | None = None) -> None:
    current.stage = stage
    running.pop(_thread.get_ident(), None)
    _native.assist(stage, muted, stage_if_it_works)


def finish() -> None:
    """Runs last in a Thread or Process, before any join returns, so that sequential workers never count as replicas."""
    _native.flush()
    assist(current.stage, muted=True)
