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
_CHORES = (
    "torch.utils.data.",
    "torch.distributed.",
    "torch._inductor.",
    "tensorboard",
    "huggingface_hub",
    "transformers.core_model_loading",
    "transformers.modeling_utils",
)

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
    """An attribute, or None, without running a `__getattr__` of the job's: a remote proxy would make a call of it."""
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
        return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    if name in ("run", "__call__") and type(function) is _Method:
        return type(function.__self__).__name__
    # One generic worker that runs different functions side by side is as many stages.
    handed = ", ".join(name_of(each) for each in arguments if type(each) in (_Function, _Method))
    identity = (str(peek(function, "__qualname__") or name).replace(".<locals>", ""), handed)
    owner = _owners.setdefault(name, identity)
    if owner == identity or (owner[0] == identity[0] and name not in running.values()):
        _owners[name] = identity
        return name
    return identity[0] if identity[0] not in (name, owner[0]) else f"{name}({handed})"


def unwrap(function: Any) -> Any:
    """The function that does the work, from inside partials and the helpers of pools and asyncio."""
    while hasattr(type(function), "func") and hasattr(type(function), "keywords"):
        is_helper = peek(function.func, "__qualname__") in ("Context.run", "_process_chunk")
        function = function.args[0] if is_helper and function.args else function.func
    return function


def enter(worker: Any, plain_run: Any, starter: str | None, is_daemon: bool = False) -> None:
    """Runs first in a new Thread or Process, whose class has `plain_run` unless it has its own."""
    own_run = type(worker).run
    target = vars(worker).get("_target") if own_run is plain_run else None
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
    elif origin.partition(".")[0] in _LIBRARIES or is_chore(origin):
        assist(starter, muted=True)
    elif target is None:
        become(type(worker).__name__, is_daemon)
    else:
        become(name_of(target, worker._args if type(worker._args) in (tuple, list) else ()), is_daemon)


def name_of_handler(handler: Any) -> str:
    handler = unwrap(handler)
    return handler.__name__ if isinstance(handler, type) else name_of(handler)


def is_chore(module: object) -> bool:
    return type(module) is str and module.startswith(_CHORES)


def become(stage: str, is_daemon: bool = False) -> None:
    current.stage = stage
    running[_thread.get_ident()] = stage
    _native.stage(stage, is_daemon)


def assist(stage: str | None, muted: bool) -> None:
    current.stage = stage
    running.pop(_thread.get_ident(), None)
    _native.assist(stage, muted)


def finish() -> None:
    """Runs last in a Thread or Process: before a join returns, so that those run in turn are never two replicas."""
    _native.flush()
    assist(current.stage, muted=True)
