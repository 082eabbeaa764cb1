"""Hooks ONNX Runtime: each run is recorded as a call, and the session's threads are attributed to the caller."""

from __future__ import annotations

import _weakref
import os
import sys
from posix import listdir

from .. import _native
from .notes import VERSION, note
from .patching import guard, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Session:
    def __init__(self, session: Any, requested: list[str]) -> None:
        identity = id(session)
        self.alive = _weakref.ref(session, guard(lambda _, known=_sessions: known.pop(identity, None)))
        self.requested = requested
        self.load_ns = -1
        self.threads: set[str] | None = None
        self.is_described = False
        path = getattr(session, "_model_path", None)
        variant = requested[0].removesuffix("ExecutionProvider") if requested else "CPU"
        self.key = _native.model_key(os.fsencode(os.path.abspath(path) if path else "model"), variant)
        _sessions[identity] = self

    def describe(self, session: Any) -> None:
        self.is_described = True
        in_use = ",".join(getattr(session, "_providers", None) or ())
        threads = -1 if self.threads is None else len(self.threads)
        _native.describe_session(self.key, ",".join(self.requested), in_use, self.load_ns, threads)
        for tid in self.threads or ():
            _native.pool_thread(self.key, int(tid))
        note(VERSION, f"onnxruntime {sys.modules['onnxruntime'].__version__}")


_sessions: dict[int, _Session] = {}


def install(collection: Any) -> None:
    for name in ("run", "run_with_ort_values", "run_with_iobinding"):
        patch(collection.Session, name, _running, lambda model, *_: _native.call_end(model))
    patch(collection.InferenceSession, "_create_inference_session", _creating, _created)
    patch(collection.Session, "set_providers", _changing_providers)


def forget() -> None:
    """Makes every session describe itself again to the next recorder."""
    for known in tuple(_sessions.values()):
        known.is_described = False


def _running(session: Any, /, *_args: Any, **_keywords: Any) -> str:
    known = _sessions.get(id(session)) or _Session(session, [])
    if not known.is_described:
        known.describe(session)
    _native.call_begin(known.key)
    return known.key


def _changing_providers(session: Any, /, *_args: Any, **_keywords: Any) -> None:
    # The runtime calls this itself when a run fails on its provider, and the user's request then still stands.
    if sys._getframe(1).f_globals.get("__name__") != type(session).__module__:
        _sessions.pop(id(session), None)


def _creating(session: Any, /, providers: Any = None, *_args: Any, **_keywords: Any) -> tuple[Any, set[str], int]:
    if id(session) not in _sessions:  # After a failure the runtime retries with fewer providers.
        names = (
            [each[0] if type(each) is tuple else each for each in providers] if type(providers) in (list, tuple) else []
        )
        _Session(session, [name for name in names if type(name) is str])
    return session, set(listdir("/proc/self/task")), _native.now()


def _created(before: tuple[Any, set[str], int], _result: None, error: BaseException | None) -> None:
    session, older_threads, began = before
    if error is None:
        known = _sessions[id(session)]
        known.load_ns = _native.now() - began
        threading = sys.modules.get("threading")
        pythons = {str(each.native_id) for each in threading.enumerate()} if threading else set()
        known.threads = set(listdir("/proc/self/task")) - older_threads - pythons
        known.describe(session)
