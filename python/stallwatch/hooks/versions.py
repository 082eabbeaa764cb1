"""Records the versions of the libraries that affect a job's speed."""

from __future__ import annotations

from .notes import VERSION, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(library: Any) -> None:
    if isinstance(version := vars(library).get("__version__") or getattr(library, "__version__", None), str):
        note(VERSION, f"{library.__name__} {version}")
