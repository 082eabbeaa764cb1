"""Lines of text for the run."""

from __future__ import annotations

from .. import _native
from .._native import NoteKind

INFO, WARNING, ERROR, UNSEEN = NoteKind.info, NoteKind.warning, NoteKind.error, NoteKind.unseen
HOOK, VERSION, SETTING = NoteKind.hook, NoteKind.version, NoteKind.setting

_LONGEST_WARNING = 1500
_ERROR_BYTES = 60_000  # within kErrorBytes of src/events/arena.hpp

_lasting: dict[tuple[int, str], None] = {}


def say_again() -> None:
    """What is installed in this process, and the limits that it has passed."""
    for kind, text in tuple(_lasting):
        note(kind, text)


def note(kind: int, text: str) -> None:
    if kind in (HOOK, VERSION):
        _lasting[kind, text] = None
    _native.note(kind, text.encode(errors="replace"))


def note_limit(text: str) -> None:
    """Once in each recording."""
    if (UNSEEN, text) not in _lasting:
        _lasting[UNSEEN, text] = None
        note(UNSEEN, text)


def note_error(text: str) -> None:
    """The recorder masks an error and then drops a long one's middle, with any seam that is made here."""
    data = text.encode(errors="replace")
    if len(data) > _ERROR_BYTES:
        half = _ERROR_BYTES // 2
        data = data[:half] + "…".encode() + data[-half:]
    _native.note(ERROR, data)


def note_setting(name: str, value: object) -> None:
    note(SETTING, f"{name} {str(value).lower() if isinstance(value, bool) else value}")


def note_import(name: str) -> None:
    """Notes a setting that follows from an import, and so also holds in the process's later recordings."""
    _lasting[SETTING, f"{name} true"] = None
    note_setting(name, True)


def describe_error(error: object, *, whole: bool = False) -> str:
    """From its arguments, since its `__str__` may be the job's own code."""
    if not isinstance(error, BaseException):
        return error if isinstance(error, str) else type(error).__name__
    if type(error).__str__ is OSError.__str__ and type(getattr(error, "filename", None)) is str:
        arguments: list[object] = [str(error)]  # Its own arguments lack the file.
    else:
        arguments = list(error.args)
    # torch puts a loader worker's KeyError in a subclass of str, which `join` reads without calling its methods.
    texts = (str(each) if type(each) in (int, float) else each for each in arguments)
    words = ", ".join(each for each in texts if issubclass(type(each), str))  # type: ignore[misc]
    if not whole and len(words) > _LONGEST_WARNING:
        words = words[:_LONGEST_WARNING] + "…"  # by which the recorder knows the start of a secret
    return f"{type(error).__name__}: {words}" if words else type(error).__name__
