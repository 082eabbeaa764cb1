"""The guard's request for a checkpoint ahead of a cap: a file that holds the step to save at, or 0 for the next."""

from __future__ import annotations

import os
from _io import FileIO
from posix import F_OK, access

from ... import _native

_LOOK_EVERY_NS = 200_000_000


class Request:
    def __init__(self, path: str) -> None:
        self._path = path
        self._look_at = 0
        self._step: int | None = None
        self._is_served = False

    def is_due(self) -> bool:
        """Ask after each step. It is true once at most, and at the same step on every rank."""
        if self._step is None and _native.now() >= self._look_at:
            self._look_at = _native.now() + _LOOK_EVERY_NS
            if access(self._path, F_OK):  # The job may have mocked os.path.exists and open.
                with FileIO(self._path) as file:
                    self._step = int(file.read())
        if self._is_served or self._step not in (0, _native.position()):
            return False
        self._is_served = True
        return True


def find_request() -> Request | None:
    """Returns None for a job with no cap."""
    path = os.environ.get("STALLWATCH_CHECKPOINT")
    return Request(path) if path else None
