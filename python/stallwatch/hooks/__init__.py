"""Hooks on the libraries that a job uses, each installed when the job imports that library.

These modules load into every watched process, so they import nothing that the job has not.
"""

from __future__ import annotations

import os
import sys
import time

from .. import _native
from . import imports
from .notes import HOOK, UNSEEN, VERSION, note
from .patching import is_fault

# The job's module: the part that --without names, then our module and the function in it to call.
HOOKS = {
    "threading": [("threading", "threads", "install"), ("locks", "locks", "install")],
    "queue": [("queue", "queues", "install")],
    "asyncio.base_events": [("threading", "event_loops", "install")],
    "concurrent.futures._base": [("futures", "futures", "install")],
    "concurrent.futures.thread": [("futures", "futures", "install_for_threads")],
    "concurrent.futures.process": [("futures", "futures", "install_for_processes")],
    "multiprocessing.process": [("multiprocessing", "processes", "install")],
    "multiprocessing.synchronize": [("locks", "locks", "install_for_processes")],
    "multiprocessing.connection": [("multiprocessing", "process_queues", "install_for_connections")],
    "multiprocessing.queues": [("multiprocessing", "process_queues", "install")],
    "multiprocessing.managers": [("multiprocessing", "process_queues", "install_for_managers")],
    "multiprocessing.pool": [("multiprocessing", "pools", "install")],
    "onnxruntime.capi.onnxruntime_inference_collection": [("onnxruntime", "onnx_runtime", "install")],
}

_without = os.environ.get("STALLWATCH_WITHOUT", "").split(",")


def start() -> None:
    if not _native.recording() or "hooks" in _without:
        return
    began = time.monotonic_ns()
    _native.find_gil(round(sys.getswitchinterval() * 1e6))
    _native.set_method_type(type(start.__get__(object())))
    _native.describe_python(sys.version_info.minor, type(start.__code__))
    _native.announce_process()
    os.register_at_fork(after_in_child=_native.announce_process)
    note(VERSION, "python " + sys.version.split()[0])
    _name_program()
    _native.add_cost(time.monotonic_ns() - began)
    imports.watch(HOOKS, _install)


def _name_program() -> None:
    script = sys.argv[0] if sys.argv else ""
    given = sys.orig_argv[-len(sys.argv)] if sys.argv else ""  # the code after -c, or the module after -m
    # multiprocessing's own programs are no stages; a worker among them is named when it starts.
    if not given.startswith("from multiprocessing."):
        _native.program(
            given if script == "-m" else "python" if script in ("", "-", "-c") else os.path.basename(script)
        )


def _install(name: str) -> None:
    began = time.monotonic_ns()
    for part, ours, function in HOOKS[name]:
        if part in _without:
            continue
        try:
            getattr(__import__(f"{__name__}.{ours}", fromlist=[function]), function)(sys.modules[name])
            note(HOOK, part)
        except Exception as error:
            if not is_fault(error, report=False):
                raise
            note(UNSEEN, f"the {part} hook does not fit {name}: {error!r}")
    _native.add_cost(time.monotonic_ns() - began)
