"""Decides when a profile begins and ends, and gives way to the job's own profiler."""

from __future__ import annotations

import os
import sys
from _thread import get_ident

from ... import _native
from ..._native import ProfileState
from ..notes import UNSEEN, describe_error, note
from ..patching import at_exit, guard, patch
from ..training import callback, readings
from .kineto import Kineto
from .module_names import has_parameters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


_MOST_ATTEMPTS = 4
_MOST_MODULE_CALLS = 30_000  # Each comes with some twenty operators, which take about 20 kB in all.
_LONGEST_S = 2


def _seconds_since(time: int) -> float:
    return (_native.now() - time) / 1e9


class WarmupCounter:
    """Counts the steps of a training loop, or one thread's calls of one model, while a profile is wanted."""

    def __init__(self) -> None:
        self.steps = 0
        self.began = _native.now()

    def is_warm(self, state: int, trains: bool) -> bool:
        age_s = _seconds_since(self.began)
        if state == ProfileState.wanted_now:
            # This times one step. A thread that lives for one request would never come back to stop the profiler.
            return self.steps >= 2
        # On a GPU, the steps before the profile are the measure of what it costs afterwards.
        least_s = 1 if sys.modules["torch"].cuda.is_initialized() else 0 if trains else 0.3
        return (self.steps >= 8 and age_s >= least_s) or (self.steps >= 3 and age_s >= 5)


class Profile:
    def __init__(self, path: bytes, loop: tuple[int, int], is_asked_for_at_start: bool, step_s: float) -> None:
        self.path, self.loop, self.is_asked_for_at_start = path, loop, is_asked_for_at_start
        self.kineto: Kineto | None = None
        self.attempts = self.steps = self.module_calls = self.began = 0
        self.is_abandoned = False
        # A profiled step is slower than the others. Past this, the loop has stopped.
        self.timeout_s = _LONGEST_S + 1 + 8 * step_s

    def is_overdue(self) -> bool:
        return self.kineto is not None and _seconds_since(self.began) >= self.timeout_s

    def pass_edge(self, has_paused: bool) -> None:
        if self.kineto is None:
            self._begin()
        elif self.kineto.is_muted:
            self.interrupt(ProfileState.lost_to_pauses)
        elif not self.kineto.is_recording:
            self._record()
        elif has_paused and (self.steps > 0 or self.attempts < _MOST_ATTEMPTS):
            self.interrupt(ProfileState.lost_to_pauses)
        else:
            self.kineto.mark_step_edge()
            self.steps += 1
            age_s = _seconds_since(self.began)
            if age_s >= _LONGEST_S or (self.steps >= 3 and age_s >= 0.15) or self.steps == 20:
                self.end(ProfileState.written, goes_on=True)

    def _begin(self) -> None:
        self.attempts += 1
        _native.set_profiling(True)
        self.kineto = Kineto()
        self.began = _native.now()
        if not self.kineto.has_gpu:  # CUPTI sets itself up in the first step that it sees.
            self._record()

    def _record(self) -> None:
        assert self.kineto is not None
        self.kineto.record()
        self.began, self.module_calls = _native.now(), 0
        _native.check_profile_later(self.timeout_s)

    def interrupt(self, failure: int) -> None:
        """Keeps the whole steps so far. With none, a pause leads to another attempt at the next step."""
        if self.is_abandoned:
            if not _own_profilers:  # To stop ours now would stop that one.
                self.end(ProfileState.lost_to_profiler)
        elif self.steps > 0:
            self.end(ProfileState.written)
        elif failure == ProfileState.lost_to_pauses and self.attempts < _MOST_ATTEMPTS:
            self._stop(None, goes_on=False)
        else:
            self.end(failure)

    def end(self, outcome: int, goes_on: bool = False) -> None:
        global _profile, _awaits_training
        _profile = None
        _awaits_training = self.is_asked_for_at_start and self.loop[1] != id(None)
        try:
            self._stop(self.path if outcome == ProfileState.written else None, goes_on)
        except Exception as error:
            note(UNSEEN, f"torch's profiler raised {describe_error(error)}")
            outcome = ProfileState.lost_to_error
        _native.swap_profile_state(ProfileState.taken, outcome)

    def _stop(self, path: bytes | None, goes_on: bool) -> None:
        kineto, self.kineto = self.kineto, None
        try:
            if kineto is not None:
                kineto.stop(path, goes_on)
                for measure in after_recording if path is not None and not kineto.is_muted else ():
                    measure()
        finally:
            _native.set_profiling(False)


_loops: dict[
    tuple[int, int], WarmupCounter
] = {}  # The key is the thread and the id of the model, or of None for training.
_profile: Profile | None = None
after_recording: list[Callable[[], object]] = []  # These measure more, while the time still counts as profiled.
_own_profilers: set[int] = set()
_awaits_training = False  # Model calls were profiled as the job started, and it may go on to train.


def install(torch: Any) -> None:
    profilers = torch.autograd.profiler
    legacy = sys.modules["torch.autograd.profiler_legacy"].profile
    starts = {profilers.profile: "_prepare_trace", profilers.emit_nvtx: "__enter__", profilers.emit_itt: "__enter__"}
    for kind, start in (*starts.items(), (legacy, "__enter__")):
        patch(kind, start, _give_way)
        patch(kind, "__exit__", after=lambda own, *_: _own_profilers.discard(id(own)))
    os.register_at_fork(after_in_child=guard(_forget))
    at_exit(lambda: interrupt(ProfileState.lost_to_exit))


def _profile_here() -> Profile | None:
    return _profile if _profile is not None and _profile.loop[0] == get_ident() else None


def interrupt(failure: int = ProfileState.lost_to_pauses) -> None:
    if (profile := _profile_here()) and (profile.kineto is not None or failure == ProfileState.lost_to_exit):
        profile.interrupt(failure)


def _give_way(own: Any, *_args: Any, **_keywords: Any) -> None:
    _own_profilers.add(id(own))
    if profile := _profile_here():
        is_muted = profile.kineto is not None and profile.kineto.is_muted
        has_ended = is_muted and profile.steps > 0 and not profile.is_abandoned
        profile.end(ProfileState.written if has_ended else ProfileState.lost_to_profiler)
    elif _profile is not None:
        _profile.is_abandoned = True  # Only its own thread can stop it.
        if _profile.kineto is not None:
            _profile.kineto.was_taken_over = True


def _forget() -> None:
    global _profile, _awaits_training
    if _profile is not None and _profile.kineto is not None:
        _profile.kineto.mute()
    _profile, _awaits_training = None, False
    _loops.clear()


def _take_request(key: tuple[int, int], model: Any) -> bool:
    """Returns whether the recorder still wants a profile."""
    global _profile, _awaits_training
    if _awaits_training and model is None:
        _awaits_training = _native.swap_profile_state(ProfileState.none, ProfileState.wanted_when_warm) is None
    state = _native.profile_state()
    if (
        state not in (ProfileState.wanted_now, ProfileState.wanted_when_warm)
        or os.environ.get("LOCAL_RANK", "0") != "0"
    ):
        _loops.clear()
        return _awaits_training
    # An image transform is a module too.
    if isinstance(model, sys.modules["torch"].nn.Module) and not has_parameters(model):
        return True
    if len(_loops) > 1000:
        _loops.clear()
    loop = _loops.setdefault(key, WarmupCounter())
    loop.steps += 1
    if loop.is_warm(state, model is None) and (path := _native.swap_profile_state(state, ProfileState.taken)):
        _profile = Profile(
            path, key, state == ProfileState.wanted_when_warm, _seconds_since(loop.began) / max(loop.steps - 1, 1)
        )
    return True


@callback
def pass_step_edge(model: Any, has_paused: bool) -> bool:
    """`model` is None at the end of a training step. It returns whether it wants to hear of the next edge."""
    key, torch = (get_ident(), id(model)), sys.modules["torch"]
    if not readings.is_readable_now() or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
        return True
    if _profile is None and not _take_request(key, model):
        return False
    if (profile := _profile_here()) is None:
        check_profile()
        return True
    try:
        if profile.is_abandoned:
            profile.interrupt(ProfileState.lost_to_profiler)
        elif profile.kineto is None and (_own_profilers or torch._C._autograd._profiler_enabled()):
            profile.end(ProfileState.lost_to_profiler)
        elif key == profile.loop:
            profile.pass_edge(has_paused)
        elif model is None or profile.is_overdue():
            profile.interrupt(ProfileState.lost_to_exit)  # The job has gone on to training, or to another model.
    except Exception as error:
        note(UNSEEN, f"torch's profiler raised {describe_error(error)}")
        profile.end(ProfileState.lost_to_error)
    return True


@callback
def check_profile() -> None:
    """Keeps a profile whose loop has stopped from growing. It may be called inside an operator, so it cannot end it."""
    if (profile := _profile) is None or profile.kineto is None or not profile.is_overdue():
        return
    if profile is _profile_here():
        profile.kineto.mute()
    elif not profile.is_abandoned:
        profile.is_abandoned = True
        _native.swap_profile_state(ProfileState.taken, ProfileState.lost_to_pauses)
    _native.set_profiling(False)


@callback
@readings.unseen
def begin_annotation(module: Any, has_paused: bool) -> Any:
    """An evaluation may be long, so the profile ends at its first model call."""
    if (profile := _profile) is None or (kineto := profile.kineto) is None or profile.is_abandoned:
        return None
    profile.module_calls += 1
    if profile.module_calls > _MOST_MODULE_CALLS:
        interrupt(ProfileState.lost_to_size)
    elif has_paused or profile.is_overdue():
        interrupt(ProfileState.lost_to_pauses)
    return kineto.begin_module(module) if kineto.is_recording else None


@callback
def end_annotation(annotation: Any) -> None:
    if _profile is not None and _profile.kineto is not None:
        _profile.kineto.end_module(annotation)
