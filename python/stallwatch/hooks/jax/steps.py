"""Watches each function that the job jits, and makes one that differentiates the step of a training loop."""

from __future__ import annotations

import _thread
import sys
import weakref

from ... import _native
from .. import stages
from ..notes import note_limit, note_setting
from ..ownership import list_packages_called
from ..patching import patch
from ..training import callback, steps
from . import compiles, trees

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_NAMES = 500
_AHEAD_OF_TIME = "the calls of functions that JAX has compiled ahead of time, with lower().compile()"


class _Thread(_thread._local):
    has_differentiated = False


_thread_state = _Thread()
_names: set[str] = set()
_latest: dict[str, weakref.ref[Any]] = {}  # This holds the function of each name that was compiled last.
_batch_sizes: dict[str, set[int]] = {}  # It has an entry for each training step.
_trainers: weakref.WeakSet[Any] = weakref.WeakSet()  # These jitted functions have differentiated.
_flags: dict[tuple[str, bool], tuple[Any, ...]] = {}  # The key is a name, and whether the call differentiated.
also_steps: set[str] = set()  # A framework counts these as steps too.


def install(_jax: Any) -> None:
    patch(sys.modules["jax._src.pjit"], "_cpp_pjit", _jitting, _jitted)
    patch(sys.modules["jax._src.interpreters.ad"], "linearize", _differentiating)
    patch(sys.modules["jax._src.stages"].Lowered, "compile", lambda *_args, **_keywords: note_limit(_AHEAD_OF_TIME))


def install_for_nnx(module: Any) -> None:
    """nnx.jit walks the model's objects in Python before and after each call, often for longer than the call takes."""
    for name in ("JitWrapped", "SimpleJitWrapped", "SimpleJitPartialWrapped"):
        if wrapper := getattr(module, name, None):
            patch(wrapper, "__call__", _native.enter_jit_wrapper, _native.leave_jit_wrapper)


def stop_counting(name: str) -> None:
    """Undoes the name's entry in `also_steps`."""
    also_steps.discard(name)
    _batch_sizes.pop(name, None)
    _native.forget_jit_step(name)


def _name_function(function: Any) -> str:
    name = stages.peek(stages.unwrap(function), "__name__")
    return name if type(name) is str and name != "<lambda>" else stages.name_of(function)


def _jitting(function: Any, *_args: Any, **_keywords: Any) -> str | None:
    """The operations of jax.numpy and some of Optax are jitted too, and are no calls of the job's."""
    if str(stages.peek(stages.unwrap(function), "__module__")).partition(".")[0] in ("jax", "optax"):
        return None
    name = _name_function(function)
    if name not in _names and len(_names) >= _MOST_NAMES:
        return None
    _names.add(name)
    return name


def _jitted(name: str, function: Any, error: BaseException | None) -> None:
    if error is None:
        _native.watch_jit(function, name)


def _differentiating(*_args: Any, **_keywords: Any) -> None:
    _thread_state.has_differentiated = _native.mark_jit_call()


def _name_arguments(function: Any, count: int, keywords: tuple[str, ...]) -> list[str]:
    code = stages.peek(function, "__code__")
    own = list(code.co_varnames[: code.co_argcount]) if code is not None else []
    own = own[1:] if stages.peek(function, "__self__") is not None else own
    return [own[at] if at < len(own) else f"argument {at + 1}" for at in range(count - len(keywords))] + list(keywords)


def _is_a_step(jitted: Any, name: str, arguments: tuple[Any, ...], differentiates: bool) -> bool:
    """One function may train and evaluate: jitted twice, or told which to do by a static argument."""
    if differentiates:
        _trainers.add(jitted)
    _native.watch_jit(jitted, name, jitted not in _trainers)
    _flags[name, differentiates] = tuple(each if type(each) in (bool, str) else None for each in arguments)
    training, other = _flags.get((name, True)), _flags.get((name, False))
    if training is None or other is None or training == other:
        return jitted in _trainers
    if len(training) == len(other):
        other = tuple(own if own != flag else None for own, flag in zip(other, training))  # noqa: B905
    _native.set_evaluation_flags(name, other)
    return differentiates


@callback
def look_at_jit_call(
    jitted: Any, arguments: tuple[Any, ...], keywords: tuple[str, ...] | None, result: Any, time: int
) -> None:
    name, leaves = _name_function(jitted._fun), trees.list_leaves(arguments)
    is_new_object = name in _latest and _latest[name]() is not jitted
    _latest[name] = weakref.ref(jitted)
    compiles.report_call(
        name, _name_arguments(jitted._fun, len(arguments), keywords or ()), leaves, is_new_object, time
    )
    trains, _thread_state.has_differentiated = _thread_state.has_differentiated, False
    if name not in also_steps and not _is_a_step(jitted, name, arguments, trains):
        return
    results = trees.list_leaves(result)
    arrays = [(path, leaf) for path, leaf in results if trees.is_on_device(leaf)]
    if not arrays:  # It was only traced, as a part of something else.
        return
    batch_path, samples = trees.find_batch(leaves, results) or (None, 0)
    sizes = _batch_sizes.setdefault(name, set())
    sizes.add(samples)
    # The job keeps its parameters, and may drop the loss at once.
    kept_path, kept = max(arrays[:50], key=lambda each: each[1].ndim > 0)
    steps.become_trainer()
    _native.describe_jit_step(
        name, samples, batch_path if len(sizes) > 1 else None, trees.find_loss(result, arguments), kept_path
    )
    platform = next(iter(kept.devices())).platform
    note_setting("device", "cuda" if platform == "gpu" else platform)
    note_setting("jitted_step", True)
    if "flax" in list_packages_called(sys._getframe().f_back):
        note_setting("jit_wrapper", "nnx")
