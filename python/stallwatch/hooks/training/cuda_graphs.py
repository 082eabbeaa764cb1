"""A CUDA graph's replay calls no hook, so what the loop did during the capture is reported again at each replay."""

from __future__ import annotations

import weakref
from types import SimpleNamespace

from ... import _native
from ..notes import UNSEEN, note, note_setting
from ..patching import patch
from ..profiling import kineto, schedule
from . import callback, readings
from .vocabulary import BACKWARD, FORWARD, OPTIMIZER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # An event is BACKWARD with the losses and their divisor, or OPTIMIZER with a weak reference.
    Event = tuple[int, Any]

_graphs: weakref.WeakKeyDictionary[Any, list[Event]] = weakref.WeakKeyDictionary()
_captured: list[Event] = []
_DROPPED_OPTIMIZER = SimpleNamespace(param_groups=[])  # A graph goes on updating without the object.


def install(torch: Any) -> None:
    graph = torch.cuda.CUDAGraph
    patch(graph, "capture_begin", _beginning_capture, lambda _, __, error: _native.set_capturing_graph(error is None))
    patch(graph, "capture_end", _ending_capture)
    patch(graph, "replay", lambda own: _graphs.get(own) or None, _replayed, phase=FORWARD)


def _beginning_capture(*_args: Any, **_keywords: Any) -> bool:
    kineto.has_captured_graphs = True
    schedule.interrupt()  # To end a profile waits for the device, which no capture allows.
    return True


@callback
@readings.unseen
def record_in_graph(event: int, subject: Any) -> None:
    """FORWARD stands for a loss that is about to be scaled."""
    last = _captured[-1] if _captured else (None, None)
    if event == OPTIMIZER:
        if last[0] != OPTIMIZER or last[1]() is not subject:  # A subclass calls its base class's hooks too.
            _captured.append((OPTIMIZER, weakref.ref(subject)))
    elif event == BACKWARD and last[0] == FORWARD:
        _captured[-1] = (BACKWARD, last[1])
    else:
        # Each replay writes its loss to the same memory, which is not used for anything else while we hold it.
        losses = list(filter(readings.is_readable, subject if type(subject) in (list, tuple) else (subject,)))
        divisor = readings.find_divisor(losses[0]) if len(losses) == 1 else 1.0
        _captured.append((event, (tuple(each.detach() for each in losses), divisor)))


def _ending_capture(graph: Any) -> None:
    _native.set_capturing_graph(False)
    _graphs[graph] = [each for each in _captured if each[0] != FORWARD]
    _captured.clear()
    note_setting("cuda_graphs", True)
    if _graphs[graph]:
        note(UNSEEN, "the phases inside a CUDA graph: its whole replay counts as forward")


def _replayed(events: list[Event], _result: None, error: BaseException | None) -> None:
    for event, subject in events if error is None else ():
        if event == BACKWARD:
            _native.count_backward(*subject)
        else:
            optimizer = subject() or _DROPPED_OPTIMIZER
            _native.before_update(optimizer)
            _native.after_update(optimizer)
