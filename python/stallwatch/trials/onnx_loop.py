"""The steps of a job that runs ONNX Runtime sessions: the runs of the first session that it uses."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy

from ..settings import onnx_sessions, state
from . import agent, lines
from .agent import Message

_TOLERANCE = 1e-3


class OnnxLoop:
    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run
        self.session: Callable[[], Any] = lambda: None
        self.thread = 0
        self.arguments: tuple[Any, Any] = (None, None)

    def introduce(self) -> Message:
        return {"trains": False, "rank": 0, "ranks": 1, "local_ranks": 1, "library": "onnxruntime", "gpu": ""}

    def drain(self) -> None:
        """A session's run returns only once its device has finished."""

    def begin_block(self) -> None:
        """There is nothing to note beyond the meter's sums."""

    def end_block(self, block: dict[str, float]) -> Message:
        return {}

    def offer(self, request: Message, usual: dict[str, float]) -> list[Message]:
        own_threads, own_spinning = onnx_sessions.sessions[self.session()].own
        threads = state.wanted.get("threads") or str(own_threads or os.cpu_count())
        counts = dict.fromkeys(map(str, (request["cores"], max(request["cores"] // 2, 1), 1)))
        offers = [{"setting": "threads", "from": threads, "to": count} for count in counts if count != threads]
        if threads != "1" and "spinning" not in state.wanted:
            now, other = ("on", "off") if own_spinning == "1" else ("off", "on")
            offers.append({"setting": "spinning", "from": now, "to": other})
        return offers

    def check(self, request: Message) -> Message:
        outputs = []
        for settings in (request["before"], request["after"]):
            state.switch(settings)
            arrays = self.run(self.session(), *self.arguments)
            outputs.append(
                [each.astype(float) for each in arrays if isinstance(each, numpy.ndarray) and each.dtype.kind in "biuf"]
            )
        norm = numpy.linalg.norm
        worst = max(
            (float(norm(one - other) / (norm(one) or 1)) for one, other in zip(*outputs, strict=True)), default=0
        )
        return (
            {"difference": worst} if worst <= _TOLERANCE else {"problem": f"the model's outputs differ by {worst:.2%}"}
        )

    def see_run(self, session: Any, names: Any, inputs: dict[str, Any]) -> None:
        if self.session() is None and session in onnx_sessions.sessions:
            self.session, self.thread = weakref.ref(session), threading.get_ident()
        elif session is self.session() and threading.get_ident() == self.thread:
            agent.end_step(self)
        if session is not self.session():
            return
        self.arguments = (names, inputs)
        if (current := agent.current()) is not None and current.loop is self:
            shape = getattr(next(iter(inputs.values()), None), "shape", ())
            current.meter.add("samples", shape[0] if isinstance(shape, tuple) and shape else 0)


def install(module: Any) -> None:
    run = module.InferenceSession.run
    loop = OnnxLoop(run)

    @functools.wraps(run)
    def run_as_step(session: Any, output_names: Any, input_feed: Any, *args: Any, **keywords: Any) -> Any:
        loop.see_run(session, output_names, input_feed)
        return run(session, output_names, input_feed, *args, **keywords)

    module.InferenceSession.run = run_as_step
    lines.follow(module.InferenceSession, "__init__", lines.OPTIONS)
