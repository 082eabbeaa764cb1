"""Hooks socketserver and http.server, and so wsgiref and Flask's own server: one thread accepts, and others serve."""

from __future__ import annotations

import _thread
from posix import getpid

from ... import _native
from .. import process_queues, stages
from ..patching import GET, patch, wrap
from .vocabulary import LISTENING, REQUEST_SERVICE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Handling(_thread._local):
    is_waiting = False
    asked_at_ns = 0


_here = _Handling()
_connections = _native.Channel(None, 0, process_queues.shared_key(f"connections {getpid()}"))


def install(socketserver: Any) -> None:
    plain = socketserver._ServerSelector
    # Use a subclass, because other code waits on the plain selector for other things.
    members = {"select": wrap(plain.select, _listening, waits_for=GET, blocks=True), "__module__": plain.__module__}
    socketserver._ServerSelector = type(plain.__name__, (plain,), members)
    patch(socketserver.ThreadingMixIn, "process_request", lambda *_, **__: _connections.put())
    patch(socketserver.ThreadingMixIn, "process_request_thread", lambda *_, **__: _connections.get())
    patch(socketserver.StreamRequestHandler, "finish", _answered)


def install_for_http(server: Any) -> None:
    patch(server.BaseHTTPRequestHandler, "handle_one_request", _awaiting_request, _answered)
    patch(server.BaseHTTPRequestHandler, "parse_request", _asked)


def _listening(*_args: Any, **_keywords: Any) -> bool:
    _native.timing(LISTENING + (stages.current.stage or "main"), 0)
    return True


def _awaiting_request(_handler: Any) -> bool:
    """A keep-alive connection may be silent for a long time, which is a wait and not service."""
    _here.is_waiting = _connections.wait_begin(False)
    return True


def _stop_waiting() -> None:
    if _here.is_waiting:
        _here.is_waiting = False
        _connections.wait_end()


def _asked(_handler: Any) -> None:
    _stop_waiting()
    _here.asked_at_ns = _native.now()


def _answered(*_args: Any) -> None:
    _stop_waiting()
    if _here.asked_at_ns:
        _native.timing(REQUEST_SERVICE + (stages.current.stage or "main"), _native.now() - _here.asked_at_ns)
        _here.asked_at_ns = 0
