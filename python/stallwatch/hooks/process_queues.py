"""Hooks multiprocessing's queues. Nothing of ours is pickled with one: each process identifies it by its pipe."""

from __future__ import annotations

import sys
from posix import fstat

from .. import _native
from .ownership import INTERNAL, is_library, owner_of_queue_call
from .patching import GET, JOIN, PUT, guard, patch
from .stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def shared_key(text: str) -> int:
    """Returns a hash that is the same in every process, which hash() of a string is not."""
    return int.from_bytes(text.encode(errors="replace"), "big") % (2**61 - 1) or 1


def ignore_queues_of(process: Any) -> None:
    for queue in _queues_of(process):
        _native.ignore_queue(queue)


def share_queues_of(process: Any) -> None:
    for queue in _queues_of(process):
        _native.share_queue(queue)


def _queues_of(process: Any) -> list[Any]:
    queues = sys.modules.get("multiprocessing.queues")
    kinds = (queues.Queue, queues.SimpleQueue) if queues else ()
    held = [*(peek(process, "_args") or ()), *(peek(process, "_kwargs") or {}).values()]
    own_run = peek(type(process).run, "__code__")
    if peek(process, "_target") is None and own_run is not None and is_library(own_run.co_filename):
        held += vars(process).values()
    return [each for each in held if issubclass(type(each), kinds)]


def install(queues: Any) -> None:
    _native.watch_process_queue(queues.Queue, ("put", "get", "full", "empty"), _describe)
    _native.watch_process_queue(queues.JoinableQueue, ("put",), _describe)
    _native.watch_process_queue(queues.SimpleQueue, ("put", "get", "empty"), _describe)
    patch(queues.JoinableQueue, "join", waits_for=JOIN)


@guard
def _describe(queue: Any) -> tuple[int, int, int] | None:
    for end in (peek(queue, "_reader"), peek(queue, "_writer")):
        if end is not None and not end.closed:
            return owner_of_queue_call(), int(peek(queue, "_maxsize") or 0), fstat(end.fileno()).st_ino
    return None


def install_for_connections(connection: Any) -> None:
    """Only transferring the bytes counts as a wait. Pickling them is the stage's work."""
    patch(connection.Connection, "_recv_bytes", waits_for=GET, blocks=True)
    patch(connection.Connection, "_send_bytes", waits_for=PUT, blocks=True)
    patch(connection, "wait", waits_for=GET, blocks=True)


def install_for_managers(managers: Any) -> None:
    _native.watch_proxies(managers.BaseProxy, _describe_proxy)


@guard
def _describe_proxy(proxy: Any) -> tuple[int, int, int]:
    token = proxy._token
    owner = owner_of_queue_call() if token.typeid.endswith("Queue") else INTERNAL
    return owner, 0, shared_key(f"{token.address} {token.id}")
