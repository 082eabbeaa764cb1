"""The queues of multiprocessing. Nothing of ours travels with one: each process knows it by its pipe."""

from __future__ import annotations

import os

from .. import _native
from .patching import GET, JOIN, PUT, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOVES = {"put": True, "put_nowait": True, "get": False, "get_nowait": False}


def shared_key(text: str) -> int:
    """The same in every process, which hash() of a string is not."""
    return int.from_bytes(text.encode(errors="replace"), "big") % (2**61 - 1) or 1


def ignore(queue: Any) -> None:
    queue._reader._stallwatch = None


def ignore_queues_of(process: Any) -> None:
    for argument in process._args:
        if type(argument).__name__ == "Queue" and hasattr(argument, "_reader"):
            ignore(argument)


def install(queues: Any) -> None:
    for kind in (queues.Queue, queues.JoinableQueue, queues.SimpleQueue):
        for name, reason in (("put", PUT), ("get", GET)):
            if name in vars(kind):
                patch(kind, name, _channel_of, _moved_by_put if reason == PUT else _moved_by_get, waits_for=reason)
    for kind in (queues.Queue, queues.SimpleQueue):
        patch(kind, "empty", _channel_of, lambda channel, is_empty, _: channel.miss(False) if is_empty else None)
    patch(queues.Queue, "full", _channel_of, lambda channel, is_full, _: channel.miss(True) if is_full else None)
    patch(queues.JoinableQueue, "join", waits_for=JOIN)


def _channel_of(queue: Any, /, *_args: Any, **_keywords: Any) -> _native.Channel | None:
    if not _native.is_heard():
        return None
    reader = queue._reader
    if not hasattr(reader, "_stallwatch"):
        end = queue._writer if reader.closed else reader
        if end.closed:
            return None
        reader._stallwatch = _native.Channel(None, getattr(queue, "_maxsize", 0), os.fstat(end.fileno()).st_ino)
    channel: _native.Channel | None = reader._stallwatch
    return channel


def _moved_by_put(channel: _native.Channel, _result: None, error: BaseException | None) -> None:
    _record_move(channel, True, error)


def _moved_by_get(channel: _native.Channel, _item: Any, error: BaseException | None) -> None:
    _record_move(channel, False, error)


def _record_move(channel: _native.Channel, is_put: bool, error: BaseException | None) -> None:
    if error is not None:
        channel.miss(is_put)
    elif is_put:
        channel.put()
    else:
        channel.get()


def install_for_connections(connection: Any) -> None:
    """Only the passing of bytes is a wait. Pickling them is the stage's work."""
    patch(connection.Connection, "_recv_bytes", waits_for=GET, blocks=True)
    patch(connection.Connection, "_send_bytes", waits_for=PUT, blocks=True)
    patch(connection, "wait", waits_for=GET, blocks=True)


def install_for_managers(managers: Any) -> None:
    channels: dict[str, _native.Channel] = {}

    def calling(proxy: Any, /, methodname: str = "", *_args: Any, **_keywords: Any) -> Any:
        token = proxy._token
        if methodname not in _MOVES or not token.typeid.endswith("Queue") or not _native.is_heard():
            return None
        key = f"{token.address} {token.id}"
        if key not in channels:
            channels[key] = _native.Channel(None, 0, shared_key(key))
        return channels[key], _MOVES[methodname]

    def called(move: tuple[_native.Channel, bool], _result: Any, error: BaseException | None) -> None:
        _record_move(*move, error)

    patch(managers.BaseProxy, "_callmethod", calling, called)
