"""Finds the line of the job's own code at which each setting would be made by hand."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ..hooks.ownership import is_the_jobs

found: dict[str, str] = {}
OPTIONS = "options"  # This is the line that gives a framework its options.


def note(name: str) -> None:
    """Notes the innermost line of the job's on the stack, the first time that it is called for a name."""
    frame: Any = sys._getframe()
    while name not in found and (frame := frame.f_back):
        if is_the_jobs(frame.f_code.co_filename):
            found[name] = f"{frame.f_code.co_filename}:{frame.f_lineno}"


def follow(owner: Any, attribute: str, name: str) -> None:
    original = getattr(owner, attribute)

    @functools.wraps(original)
    def note_and_call(*args: Any, **keywords: Any) -> Any:
        note(name)
        return original(*args, **keywords)

    setattr(owner, attribute, note_and_call)
