"""asyncio is not followed. A job that runs a loop is told so."""

from __future__ import annotations

from .notes import UNSEEN, note
from .patching import patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(base_events: Any) -> None:
    def running(_loop: Any) -> None:
        note(UNSEEN, "asyncio's tasks, queues and sleeps: an event loop's whole thread is one stage")

    patch(base_events.BaseEventLoop, "run_forever", running)
