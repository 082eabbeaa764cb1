"""Answers `tune` between two steps, in lines of JSON. src/trials/live_job.cpp is the other end.

Every rank gets the same requests and takes the same number of steps for each, so all switch at the same step.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from collections.abc import Generator, Iterator
from typing import Any, Protocol

from ..settings import state
from . import lines
from .meter import Meter

Message = dict[str, Any]


class Loop(Protocol):
    """A library's loop, as the agent sees it."""

    def introduce(self) -> Message: ...
    def drain(self) -> None: ...
    def begin_block(self) -> None: ...
    def end_block(self, block: dict[str, float]) -> Message: ...
    def offer(self, request: Message, usual: dict[str, float]) -> list[Message]: ...
    def check(self, request: Message) -> Message: ...


class Agent:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.meter = Meter(loop.drain, lambda begins: self.send({"event": "pause", "begins": begins}))
        self.usual: dict[str, dict[str, float]] = {}  # This holds the sums of all blocks, for each set of settings.
        self.is_answering = self.is_released = False
        self.pid = os.getpid()
        # A socket's address is limited to 108 bytes, and the folder's path may be longer.
        folder = os.open(os.environ["STALLWATCH_TRIAL"], os.O_PATH)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(None)
        self.socket.connect(f"/proc/self/fd/{folder}/socket")
        os.close(folder)
        self.send({"event": "hello", **loop.introduce()})
        self.answers = self.answer()

    def send(self, message: Message) -> None:
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def end_step(self) -> None:
        self.meter.end_step()
        self.is_answering = True
        try:
            next(self.answers)
        except (ConnectionError, StopIteration):
            self.is_released = True
        finally:
            self.is_answering = False

    def answer(self) -> Iterator[None]:
        """Yields to let the job take a step. `tune` closes the socket of a process whose steps it does not want."""
        for line in self.socket.makefile("rb"):
            request = json.loads(line)
            if request["do"] == "measure":
                self.send((yield from self.measure(request)))
            elif request["do"] == "offer":
                state.switch(request["settings"])
                offers = self.loop.offer(request, self.usual_for(request["settings"]))
                self.send({"offers": offers, "options_line": lines.found.get(lines.OPTIONS)})
            else:
                try:
                    self.send(self.loop.check(request))
                except Exception as error:
                    self.send({"problem": f"its results could not be checked ({state.describe(error)})"})

    def usual_for(self, settings: dict[str, str]) -> dict[str, float]:
        return self.usual.setdefault(json.dumps(settings, sort_keys=True), {})

    def measure(self, request: Message) -> Generator[None, None, Message]:
        began = time.perf_counter()
        state.switch(request["settings"])
        for _ in range(request["warm"]):
            yield
        self.loop.begin_block()
        self.meter.begin()
        one_offs = state.one_offs
        for _ in range(request["steps"]):
            yield
        block = self.meter.finish()
        details = self.loop.end_block(block)
        is_steady = block["steps"] > 0 and state.one_offs == one_offs and details.pop("is_steady", True)
        usual = self.usual_for(request["settings"])
        for name, amount in block.items() if block["steps"] else ():
            usual[name] = usual.get(name, 0) + amount
        wanted = state.wanted.items()
        return {
            **block,
            **details,
            "is_steady": is_steady,
            "steps_taken": request["warm"] + request["steps"],
            "took_s": time.perf_counter() - began,
            "transient_bytes": _take_transient_memory(),
            "declined": {
                name: state.declined[name, value] for name, value in wanted if (name, value) in state.declined
            },
            "applied": [name for name, value in wanted if (name, value) in state.applied],
        }


def _take_transient_memory() -> int:
    """Returns how far the resident memory has been above its present size since the last call."""
    try:
        with open("/proc/self/status") as status:
            kib = {line.split(":")[0]: int(line.split()[1]) for line in status if line.startswith(("VmHWM", "VmRSS"))}
        with open("/proc/self/clear_refs", "w") as reset:
            reset.write("5")
    except OSError:  # Some sandboxes cannot reset the peak.
        return 0
    return 1024 * (kib["VmHWM"] - kib["VmRSS"])


_agent: Agent | None = None


def current() -> Agent | None:
    """Returns the agent if what the job does now is to be timed."""
    return _agent if _agent is not None and _agent.pid == os.getpid() and not _agent.is_answering else None


def has_begun() -> bool:
    return _agent is not None


def is_answering() -> bool:
    return _agent is not None and _agent.is_answering


def end_step(loop: Loop, replaces: bool = False) -> None:
    """The first loop to end a step is the one that is tuned, unless a later one `replaces` it."""
    global _agent
    if is_answering():
        return
    if _agent is None or _agent.pid != os.getpid() or (replaces and _agent.loop is not loop):
        if _agent is not None:
            _agent.socket.close()
        _agent = Agent(loop)
    if _agent.loop is loop:
        _agent.end_step()
