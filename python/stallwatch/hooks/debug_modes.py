"""Tracers, profilers and checks that slow a job, noted as the setting `debug_modes` while they are on.

The names are those of the table in src/analysis/rules/debug_mode.cpp.
"""

from __future__ import annotations

import os
import sys
from sys import getprofile, gettrace  # bound now, since the job may mock them

from .. import _native
from .notes import note_setting
from .patching import patch
from .stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A part of a tracer's module or of a monitoring tool's name, and the mode that it belongs to.
_TOOLS = {
    "coverage": "coverage",
    "pydev": "debugger",
    "debugpy": "debugger",
    "bdb": "debugger",
    "pdb": "debugger",
    "cprofile": "cprofile",
    "_lsprof": "cprofile",
}
_MONITORING_TOOLS = 6

_options: set[str] = set()  # a framework's, which stay on once they are set
_has_a_loop = False


def read_in_loop() -> str:
    """The setting's value now. From here on the loop's readings alone count."""
    global _has_a_loop
    _has_a_loop = True
    return _find() or "none"


def _find() -> str:
    modes = _options | _find_tracers() | _find_in_torch()
    if "torch_profiler" in modes:
        modes.discard("setprofile")  # It sets one to record stacks.
    if "lightning_profiler" in modes:
        modes -= {"cprofile", "torch_profiler"}  # which it has started
    if (allocations := sys.modules.get("_tracemalloc")) and allocations.is_tracing():
        modes.add("tracemalloc")
    if sys.flags.dev_mode:
        modes.add("dev_mode")
    return ",".join(sorted(modes))


def note_those_on(*_args: Any, **_keywords: Any) -> None:
    """For moments that say little about the rest of the run, so it never notes that a mode is off."""
    if not _has_a_loop and (modes := _find()):
        note_setting("debug_modes", modes)


def _name_tool(name: object, otherwise: str) -> str:
    return next((mode for part, mode in _TOOLS.items() if type(name) is str and part in name.lower()), otherwise)


def _find_tracers() -> set[str]:
    modes = set()
    for callback, kind in ((gettrace(), "settrace"), (getprofile(), "setprofile")):
        if callback is not None:
            modes.add(_name_tool(peek(callback, "__module__") or type(callback).__module__, kind))
    if monitoring := vars(sys).get("monitoring"):
        for tool in range(_MONITORING_TOOLS):
            if (name := monitoring.get_tool(tool)) is not None and monitoring.get_events(tool):
                # Through sys.monitoring, coverage and debuggers turn each line's event off once they have seen it.
                modes |= {_name_tool(name, "monitoring")} - {"coverage", "debugger"}
    return modes


def _find_in_torch() -> set[str]:
    built_in = sys.modules.get("torch._C")
    if built_in is None or "torch.autograd.profiler" not in sys.modules:
        return set()
    uses_cuda = peek(sys.modules.get("torch.cuda"), "_initialized") is True
    world = peek(sys.modules.get("torch.distributed.distributed_c10d"), "_world")
    is_distributed = peek(world, "_default_pg") is not None
    found = {
        "torch_profiler": built_in._autograd._profiler_enabled() and not _native.is_profiling(),
        "cuda_launch_blocking": uses_cuda and os.environ.get("CUDA_LAUNCH_BLOCKING") == "1",
        "distributed_debug": is_distributed and built_in._distributed_c10d.get_debug_level().name == "DETAIL",
    }
    return {mode for mode, is_on in found.items() if is_on}


def _turn_on(option: str) -> None:
    _options.add(option)
    note_those_on()


def install_for_threads(threading: Any) -> None:
    """A job with no training loop is looked at when it starts a thread, and when it ends."""
    patch(threading.Thread, "start", note_those_on)


def install_for_trainer(module: Any) -> None:
    # Unless skip_memory_metrics is set, this function spins in a thread for the whole of training.
    patch(module.TrainerMemoryTracker, "peak_monitor_func", lambda *_: _turn_on("memory_metrics"))


def install_for_lightning(module: Any) -> None:
    def starting(profiler: Any, *_args: Any, **_keywords: Any) -> None:
        if type(profiler).__name__ in ("AdvancedProfiler", "PyTorchProfiler"):
            _turn_on("lightning_profiler")

    patch(module.Profiler, "setup", starting)


def install_for_onnx_runtime(collection: Any) -> None:
    def creating(session: Any, /, *_args: Any, **_keywords: Any) -> None:
        if (options := peek(session, "_sess_options")) is not None and options.enable_profiling:
            _options.add("onnx_profiler")
        note_those_on()

    patch(collection.InferenceSession, "_create_inference_session", creating)
