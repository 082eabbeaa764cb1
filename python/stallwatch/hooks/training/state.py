"""The job's own training objects, none of which is kept alive from here."""

from __future__ import annotations

import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Job:
    def __init__(self) -> None:
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.reset()

    def reset(self) -> None:
        self.model: Callable[[], Any] = lambda: None
        self.parameter: Callable[[], Any] = lambda: None  # It is one of those that the optimizers update.
        self.autocast = ""  # It names the type that autocast computes in, if that is known.


job = Job()
