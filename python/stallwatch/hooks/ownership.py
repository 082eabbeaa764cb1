"""Tells the job's own code from a library's. python/native/queue_use.hpp says what that means for a queue.

Installed code is a library, unless its package is the application: one that the command line names, or that the job
has entered through a function such as `main`.
"""

from __future__ import annotations

import os
import sys

from .._native import Owner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

JOB, LIBRARY, INTERNAL = Owner.job, Owner.library, Owner.internal

_STANDARD = "<standard library>"
_STANDARD_FILES = (os.__file__.rpartition("/")[0] + "/", "<frozen ")
OUR_PACKAGE = __file__.rpartition("/hooks/")[0] + "/"
_LONGEST_PATH = 230  # With its line, it must fit in a name.
_ENTRY_FUNCTIONS = ("main", "run", "train", "fit")
_QUEUE_MODULES = ("queue", "multiprocessing.queues", "multiprocessing.managers", "asyncio.queues")
_QUEUE_METHODS = {"put", "put_nowait", "get", "get_nowait", "empty", "full"}

# These modules' queues, threads and pools are not the job's work, although the general rules would count them.
_HOUSEKEEPING_MODULES = (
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
    "keras.src.callbacks.",
    "joblib.",
    "multiprocess.",
)

# anyio's threads only run functions that the job hands them.
_applications = {"anyio"}
_packages: dict[str, str] = {}


def is_housekeeping(module: object) -> bool:
    return type(module) is str and module.startswith(_HOUSEKEEPING_MODULES)


def package_of(file: str) -> str:
    """Returns the installed package that holds a file, or an empty string for one of the job's own files."""
    if file not in _packages:
        _, is_installed, inside = file.replace("/dist-packages/", "/site-packages/").rpartition("/site-packages/")
        installed = inside.partition("/")[0].removesuffix(".py")
        _packages[file] = installed if is_installed else _STANDARD if file.startswith(_STANDARD_FILES) else ""
    return _packages[file]


def is_the_jobs(file: str) -> bool:
    """Whether the user wrote the file. Our own package need not be installed among the others."""
    return not package_of(file) and not file.startswith((OUR_PACKAGE, "<"))


def find_jobs_line(frame: FrameType | None) -> str:
    """Returns the innermost line of the user's at or outside the frame as FILE:LINE, or an empty string."""
    while frame is not None and not is_the_jobs(frame.f_code.co_filename):
        frame = frame.f_back
    return "" if frame is None else f"{frame.f_code.co_filename[-_LONGEST_PATH:]}:{frame.f_lineno}"


def list_packages_called(frame: FrameType | None) -> set[str]:
    """Returns the packages that lie between the frame and the user's innermost line."""
    packages = set()
    while frame is not None and not is_the_jobs(frame.f_code.co_filename):
        packages.add(package_of(frame.f_code.co_filename))
        frame = frame.f_back
    return packages


def list_jobs_names(frame: FrameType | None) -> set[str]:
    """Returns the variables, attributes and modules that the user's code at or outside the frame mentions."""
    names: set[str] = set()
    while frame is not None:
        codes = [frame.f_code] if is_the_jobs(frame.f_code.co_filename) else []
        for value in list(frame.f_globals.values()) if codes else ():
            if type(value) is type(is_the_jobs) and is_the_jobs(value.__code__.co_filename):
                codes.append(value.__code__)
        for code in codes:
            names.update(part for name in code.co_names for part in name.split("."))
            codes += [each for each in code.co_consts if type(each) is type(code)]
        frame = frame.f_back
    return names


def is_library(file: str) -> bool:
    package = package_of(file)
    return bool(package) and package not in _applications


def owner_of(frame: FrameType | None) -> int:
    """Returns whose code a frame is running."""
    if frame is None or not is_library(frame.f_code.co_filename):
        return JOB
    if package_of(frame.f_code.co_filename) == _STANDARD or is_housekeeping(frame.f_globals.get("__name__")):
        return INTERNAL
    _find_applications(frame)
    return LIBRARY if is_library(frame.f_code.co_filename) else JOB


def outside_the_queue(frame: FrameType | None) -> FrameType | None:
    # A manager's proxies have generated methods, whose globals have no name.
    while frame is not None and frame.f_globals.get("__name__", "queue") in _QUEUE_MODULES:
        frame = frame.f_back
    return frame


def owner_of_queue_call() -> int:
    """Returns whose code called a queue's method. Call this from the hook's callback."""
    frame = outside_the_queue(sys._getframe(1).f_back)
    owner = owner_of(frame)
    # Code that names none of the methods was handed one, as in Thread(target=items.put).
    was_handed = frame is not None and owner == INTERNAL and _QUEUE_METHODS.isdisjoint(frame.f_code.co_names)
    return JOB if was_handed else owner


def _find_applications(frame: FrameType) -> None:
    # An example is `uvicorn package.module:app`.
    named = [word for word in sys.argv if type(word) is str and ":" in word]
    while (caller := frame.f_back) is not None:
        file = caller.f_code.co_filename
        is_entered = frame.f_code.co_name in _ENTRY_FUNCTIONS and not package_of(file)
        if is_entered or file.endswith(("/multiprocessing/process.py", "/runpy.py", "<frozen runpy>")):
            named.append(package_of(frame.f_code.co_filename))
        frame = caller
    outermost = frame.f_code
    if frame.f_globals.get("__name__") == "__main__":
        named.append(package_of(outermost.co_filename))  # An installed script may be run by its path, as our demo's is.
    if "/bin/" in outermost.co_filename and not outermost.co_filename.endswith(".py"):
        named += outermost.co_names  # A console script imports its application.
    _applications.update(name.partition(":")[0].partition(".")[0] for name in named if name != _STANDARD)
