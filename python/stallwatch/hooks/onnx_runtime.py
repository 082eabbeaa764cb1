"""ONNX Runtime: each run is a call, and the session's own threads count to whoever makes it."""

from __future__ import annotations

import os
import sys

from .. import _native
from .notes import VERSION, note
from .patching import patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(collection: Any) -> None:
    for name in ("run", "run_with_ort_values", "run_with_iobinding"):
        patch(collection.Session, name, _running, lambda model, *_: _native.call_end(model))
    patch(collection.InferenceSession, "_create_inference_session", _creating, _created)


def _model_name(session: Any) -> str:
    path = getattr(session, "_model_path", None)
    return os.path.basename(path) if isinstance(path, str) else "model"


def _running(session: Any, /, *_args: Any, **_keywords: Any) -> str:
    model = _model_name(session)
    _native.call_begin(model)
    return model


def _creating(session: Any, /, *_args: Any, **_keywords: Any) -> tuple[Any, set[str]]:
    return session, set(os.listdir("/proc/self/task"))


def _created(before: tuple[Any, set[str]], _result: None, _error: BaseException | None) -> None:
    session, older_threads = before
    for tid in set(os.listdir("/proc/self/task")) - older_threads:
        _native.pool_thread(_model_name(session), int(tid))
    note(VERSION, f"onnxruntime {sys.modules['onnxruntime'].__version__}")
