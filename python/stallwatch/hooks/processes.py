"""Makes each multiprocessing.Process a stage, under every start method."""

from __future__ import annotations

from . import stages
from .patching import JOIN, patch
from .process_queues import share_queues_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(process: Any) -> None:
    plain_run = process.BaseProcess.run

    def running(child: Any, *_args: Any, **_keywords: Any) -> bool:
        if loader := stages.peek(child, "_stallwatch_loader"):
            from .training import workers

            workers.begin(child, *loader)
        else:
            share_queues_of(child)
            stages.enter(child, plain_run, stages.current.stage)
        return True

    patch(process.BaseProcess, "start", share_queues_of)
    patch(process.BaseProcess, "_bootstrap", running, lambda *_: stages.finish())
    patch(process.BaseProcess, "join", waits_for=JOIN, blocks=True)
