"""Lines of text for the run. The numbers are those of NoteKind in src/events/event.hpp."""

from __future__ import annotations

from .. import _native

UNSEEN = 3
HOOK = 4
VERSION = 5


def note(kind: int, text: str) -> None:
    _native.note(kind, text.encode(errors="replace"))
