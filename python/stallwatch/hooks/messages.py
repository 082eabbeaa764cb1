"""The warnings that the job shows, and the exceptions that end it or one of its threads."""

from __future__ import annotations

import sys

from .notes import ERROR, WARNING, describe_error, note, note_limit
from .patching import guard, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_WARNINGS = 1000


def _file_name(path: str) -> str:
    """Not os.path.basename, which the job may mock."""
    return path.rpartition("/")[2]


def watch_the_end() -> None:
    was_imported = "atexit" in sys.modules
    import atexit

    if not was_imported:
        del sys.modules["atexit"]
    # Not sys.excepthook, which the job may replace.
    atexit.register(guard(lambda: note_uncaught(getattr(sys, "last_value", None), "")))


def note_uncaught(error: BaseException | None, where: str) -> None:
    if error is None or isinstance(error, SystemExit):
        return
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    place = f" ({_file_name(entry.tb_frame.f_code.co_filename)}:{entry.tb_lineno})" if entry else ""
    note(ERROR, f"{where}{describe_error(error)}{place}")


def install_for_threads(threading: Any) -> None:
    patch(threading, "excepthook", lambda event: note_uncaught(event.exc_value, "in a thread: "))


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
