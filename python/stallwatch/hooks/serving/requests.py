"""Splits the time of each uvicorn request into waiting and service.

A request waits in the socket and for the loop before it starts, and later in queues, for executors, and at locks.
"""

from __future__ import annotations

import contextvars
import sys

from ... import _native
from .. import stages
from ..patching import guard, patch, wrap
from .vocabulary import REQUEST_SERVICE, REQUEST_WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Linux's struct tcp_info counts tcpi_last_data_recv in ticks, of up to 10 ms.
_TCP_INFO, _LAST_DATA_AT, _LEAST_IN_SOCKET_MS = (6, 11), 52, 10


class Request:
    __slots__ = (
        "began_ns",
        "has_fanned_out",
        "is_over",
        "latest_future",
        "locked_out_ns",
        "locked_out_until_ns",
        "waited_ns",
        "waited_until_ns",
    )

    def __init__(self, waited_ns: int) -> None:
        self.began_ns = _native.now() - waited_ns
        self.waited_ns = waited_ns
        self.waited_until_ns = 0
        self.locked_out_ns = self.locked_out_until_ns = 0  # python/native/locks.cpp sets these.
        self.latest_future: Callable[[], Any] | None = None
        self.has_fanned_out = False
        self.is_over = False

    def start(self) -> None:
        self.waited_ns = _native.now() - self.began_ns

    def end(self, *_args: Any) -> None:
        if self.is_over:
            return
        self.is_over = True
        total = _native.now() - self.began_ns
        # The threads of one request may wait for each other, which counts as service.
        waited = min(self.waited_ns + (0 if self.has_fanned_out else self.locked_out_ns), total)
        stage = stages.current.stage or "main"
        _native.timing(REQUEST_WAITING + stage, waited)
        _native.timing(REQUEST_SERVICE + stage, total - waited)

    def hand_out(self, future: Any) -> None:
        if self.latest_future and getattr(self.latest_future(), "_state", None) in ("PENDING", "RUNNING"):
            self.has_fanned_out = True
        self.latest_future = sys.modules["weakref"].ref(future)

    def add_wait_since(self, began_ns: int, *_args: Any) -> None:
        """Waits that overlap count once."""
        now = _native.now()
        self.waited_ns += now - max(began_ns, self.waited_until_ns)
        self.waited_until_ns = now


current_request: contextvars.ContextVar[Request | None] = contextvars.ContextVar("stallwatch_request")

_start = guard(Request.start)
_add_wait_since = guard(Request.add_wait_since)
_followed: set[str] = set()


def install(protocol: Any) -> None:
    patch(protocol.RequestResponseCycle, "run_asgi", _arriving)
    if "locks" not in _followed:
        _followed.add("locks")
        _native.charge_locks_to(current_request.get)
        for kind in (sys.modules["asyncio"].Lock, sys.modules["asyncio"].Semaphore):
            patch(kind, "acquire", _acquiring)


def install_for_anyio(backend: Any) -> None:
    """anyio's limiter guards the threads that run FastAPI's sync routes. A task that gets no token waits for one."""
    patch(backend.CapacityLimiter, "acquire_on_behalf_of_nowait", None, _borrowed)


def _arriving(cycle: Any, /, *_args: Any, **_keywords: Any) -> None:
    request = Request(_time_in_socket(cycle.transport))
    current_request.set(request)  # The request's task is created next, with a copy of this context.
    sys.modules["asyncio"].get_running_loop().call_soon(_start, request)
    cycle.on_response = wrap(cycle.on_response, request.end)
    if "executors" not in _followed and (
        executors := getattr(sys.modules.get("concurrent.futures.thread"), "_WorkItem", None)
    ):
        _followed.add("executors")
        patch(executors, "__init__", _submitted)
        patch(executors, "run", _started_in_executor)


def _time_in_socket(transport: Any) -> int:
    """While the loop is blocked, only the kernel knows when a request came."""
    try:
        info = transport.get_extra_info("socket").getsockopt(*_TCP_INFO, _LAST_DATA_AT + 4)
    except (OSError, AttributeError):  # The socket is closed, or is not TCP.
        return 0
    milliseconds = int.from_bytes(info[_LAST_DATA_AT:], sys.byteorder)
    return milliseconds * 1_000_000 if milliseconds > _LEAST_IN_SOCKET_MS else 0


def _submitted(item: Any, /, future: Any, *_args: Any, **_keywords: Any) -> None:
    if request := current_request.get(None):
        request.hand_out(future)
        item._stallwatch = (request, _native.now())


def _started_in_executor(item: Any, /, *_args: Any) -> None:
    request, queued_ns = vars(item).pop("_stallwatch", (None, 0))
    if request is not current_request.get(None):
        current_request.set(request)  # run_in_executor does not propagate the context.
    if request is not None:
        request.add_wait_since(queued_ns)


def _acquiring(lock: Any, /) -> None:
    if lock._waiters or lock.locked():
        _expect_a_wait()


def _borrowed(_limiter: None, _result: None, error: BaseException | None) -> None:
    if error is not None:
        _expect_a_wait()


def _expect_a_wait() -> None:
    if request := current_request.get(None):
        asyncio = sys.modules["asyncio"]
        if (loop := asyncio._get_running_loop()) and (task := asyncio.current_task(loop)):
            loop.call_soon(_follow_wait, task, request, _native.now())


def _watch_the_waiter(task: Any, request: Request, began_ns: int) -> None:
    """By now the task waits for the future that the lock will set."""
    if (waiter := getattr(task, "_fut_waiter", None)) is not None:
        waiter.add_done_callback(sys.modules["functools"].partial(_add_wait_since, request, began_ns))


_follow_wait = guard(_watch_the_waiter)
