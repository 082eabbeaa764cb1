"""The warnings that the job shows, and the exceptions that end it or one of its threads or processes."""

from __future__ import annotations

import sys

from .notes import WARNING, describe_error, note, note_error, note_limit
from .patching import at_exit, patch
from .stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_WARNINGS = 1000
_MOST_CAUSES = 8


def _file_name(path: str) -> str:
    """Not os.path.basename, which the job may mock."""
    return path.rpartition("/")[2]


def watch_the_end() -> None:
    # Not sys.excepthook, which the job may replace.
    at_exit(lambda: note_uncaught(getattr(sys, "last_value", None), ""))


def note_uncaught(error: BaseException | None, where: str) -> None:
    """Notes the error whole, and then each error that led to it on a line of its own."""
    if error is None or isinstance(error, SystemExit):
        return
    chain = [error]
    for each in chain:
        chain += [cause for cause in _find_causes(each) if all(cause is not known for known in chain)]
        del chain[_MOST_CAUSES + 1 :]
    note_error(where + "\ncaused by ".join(describe_error(each, whole=True) + _find_place(each) for each in chain))


def _find_causes(error: BaseException) -> list[BaseException]:
    members = peek(error, "exceptions")  # of an ExceptionGroup
    context = None if error.__suppress_context__ else error.__context__
    cause = context if error.__cause__ is None else error.__cause__
    return [each for each in (*(members if type(members) is tuple else ()), cause) if isinstance(each, BaseException)]


def _find_place(error: BaseException) -> str:
    """The line that raised it, and the job's own line if that is in a library."""
    places: list[tuple[str, bool]] = []
    entry = error.__traceback__
    while entry is not None:
        file = entry.tb_frame.f_code.co_filename
        is_installed = "-packages/" in file or "/lib/python3" in file or file.startswith("<frozen")
        places.append((f"{_file_name(file)}:{entry.tb_lineno}", is_installed))
        entry = entry.tb_next
    if not places:
        return ""
    innermost = places[-1][0]
    own = next((place for place, is_installed in reversed(places) if not is_installed), innermost)
    return f" ({innermost})" if own == innermost else f" ({innermost}, from {own})"


def install_for_threads(threading: Any) -> None:
    patch(threading, "excepthook", lambda event: note_uncaught(event.exc_value, "in a thread: "))


def install_for_processes(process: Any) -> None:
    """multiprocessing prints a child's error itself, so the child ends with no uncaught one."""

    def starting(child: Any, *_args: Any, **_keywords: Any) -> None:
        owner = next(kind for kind in type(child).__mro__ if "run" in vars(kind))
        if owner not in followed:
            followed.add(owner)
            patch(owner, "run", after=lambda _child, _result, error: note_uncaught(error, "in a child process: "))

    followed: set[type] = set()
    patch(process.BaseProcess, "_bootstrap", starting)


def install_for_queues(queues: Any) -> None:
    """An item that cannot be sent is dropped, and whoever waits for it then hangs."""
    where = "while sending an item to another process: "
    patch(queues.Queue, "_on_queue_feeder_error", lambda error, _item: note_uncaught(error, where))


def install(warnings: Any) -> None:
    said: set[str] = set()

    def showing(message: Any) -> None:
        # catch_warnings(record=True) puts a list's append there, and torch.compile hides those that it provokes.
        is_recorded = getattr(warnings._showwarnmsg_impl, "__name__", "") == "append"
        if is_recorded or str(getattr(warnings.showwarning, "__module__", "")).startswith("torch."):
            return
        text = f"{describe_error(message.message)} ({_file_name(str(message.filename))}:{message.lineno})"
        if text not in said and len(said) < _MOST_WARNINGS:
            said.add(text)
            note(WARNING, text)
            if len(said) == _MOST_WARNINGS:
                note_limit(f"warnings past the first {_MOST_WARNINGS:,} are left out")

    patch(warnings, "_showwarnmsg", showing)
