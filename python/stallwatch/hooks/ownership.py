"""Tells the job's own code from a library's. python/native/queue_use.hpp says what follows for a queue.

Installed code is a library, unless its package is the application: one that the command line names, or that the job
has entered through a function such as `main`.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

# As Owner in python/native/queue_use.hpp numbers them.
JOB, LIBRARY, INTERNAL = range(3)

_STANDARD = "<standard library>"
_STANDARD_FILES = (os.__file__.rpartition("/")[0] + "/", "<frozen ")
_ENTRY_FUNCTIONS = ("main", "run", "train", "fit")
_QUEUE_MODULES = ("queue", "multiprocessing.queues", "multiprocessing.managers", "asyncio.queues")
_QUEUE_METHODS = {"put", "put_nowait", "get", "get_nowait", "empty", "full"}

# Modules whose queues, threads and pools are known not to be the job's work, although the rules would let them count.
_CHORES = (
    "torch.utils.data.",
    "torch.distributed.",
    "torch._inductor.",
    "tensorboard",
    "huggingface_hub",
    "transformers.core_model_loading",
    "transformers.modeling_utils",
    "wandb.",
    "sentry_sdk.",
    "debugpy.",
    "tqdm._monitor",
)

# The threads of anyio only ever run functions that they are handed.
_applications = {"anyio"}
_packages: dict[str, str] = {}


def is_chore(module: object) -> bool:
    return type(module) is str and module.startswith(_CHORES)


def package_of(file: str) -> str:
    """The installed package that a file is in. It is empty for a file of the job's own."""
    if file not in _packages:
        _, is_installed, inside = file.replace("/dist-packages/", "/site-packages/").rpartition("/site-packages/")
        installed = inside.partition("/")[0].removesuffix(".py")
        _packages[file] = installed if is_installed else _STANDARD if file.startswith(_STANDARD_FILES) else ""
    return _packages[file]


def is_library(file: str) -> bool:
    package = package_of(file)
    return bool(package) and package not in _applications


def owner_of(frame: FrameType | None) -> int:
    """Whose code runs in a frame."""
    if frame is None or not is_library(frame.f_code.co_filename):
        return JOB
    if package_of(frame.f_code.co_filename) == _STANDARD or is_chore(frame.f_globals.get("__name__")):
        return INTERNAL
    _find_applications(frame)
    return LIBRARY if is_library(frame.f_code.co_filename) else JOB


def outside_the_queue(frame: FrameType | None) -> FrameType | None:
    # A manager's proxies have generated methods, whose globals have no name.
    while frame is not None and frame.f_globals.get("__name__", "queue") in _QUEUE_MODULES:
        frame = frame.f_back
    return frame


def owner_of_queue_call() -> int:
    """For the callback of a hook on a queue's method."""
    frame = outside_the_queue(sys._getframe(1).f_back)
    owner = owner_of(frame)
    # Code that names none of the methods was handed one, as in Thread(target=items.put).
    was_handed = frame is not None and owner == INTERNAL and _QUEUE_METHODS.isdisjoint(frame.f_code.co_names)
    return JOB if was_handed else owner


def _find_applications(frame: FrameType) -> None:
    named = [word for word in sys.argv if type(word) is str and ":" in word]  # as in `uvicorn package.module:app`
    while (caller := frame.f_back) is not None:
        file = caller.f_code.co_filename
        is_entered = frame.f_code.co_name in _ENTRY_FUNCTIONS and not package_of(file)
        if is_entered or file.endswith(("/multiprocessing/process.py", "/runpy.py", "<frozen runpy>")):
            named.append(package_of(frame.f_code.co_filename))
        frame = caller
    outermost = frame.f_code
    if "/bin/" in outermost.co_filename and not outermost.co_filename.endswith(".py"):
        named += outermost.co_names  # a console script, which imports its application
    _applications.update(name.partition(":")[0].partition(".")[0] for name in named if name != _STANDARD)
