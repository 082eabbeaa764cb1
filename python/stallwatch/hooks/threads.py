"""threading: each thread is a stage, and a join is a wait."""

from __future__ import annotations

from . import stages
from .patching import JOIN, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(threading: Any) -> None:
    plain_run = threading.Thread.run
    starters: dict[int, str | None] = {}

    def starting(thread: Any) -> None:
        starters[id(thread)] = stages.current.stage

    def running(thread: Any) -> bool:
        stages.enter(thread, plain_run, starters.pop(id(thread), None), thread._daemonic)
        return True

    patch(threading.Thread, "start", starting)
    patch(threading.Thread, "_bootstrap_inner", running, lambda *_: stages.finish())
    patch(threading.Thread, "join", waits_for=JOIN, blocks=True)
    patch(threading, "_shutdown", waits_for=JOIN, blocks=True)
