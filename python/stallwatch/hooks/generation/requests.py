"""Follows each call of `generate` from its start, through its decoding method, to its result."""

from __future__ import annotations

import _thread
import sys

from ... import _native
from ..notes import note_setting
from ..ownership import find_jobs_line
from ..patching import at_exit, patch
from ..profiling import schedule
from ..stages import peek
from . import counts, sizes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DECODING_METHODS = ("_sample", "_beam_search", "_assisted_decoding")


class _Thread(_thread._local):
    began = 0  # The outermost `generate` began then, or its last segment ended.
    inputs: Any = None
    model: Any = None  # It is set while the model decodes.


_thread_state = _Thread()
_streamer_types: set[type] = set()
_places: set[str] = set()


def install(utils: Any) -> None:
    mixin = utils.GenerationMixin
    _native.watch_decoding_steps(mixin._has_unfinished_sequences)
    patch(mixin, "generate", _beginning, _ended)
    for name in _DECODING_METHODS:
        patch(mixin, name, _decoding, _decoded)
    at_exit(counts.send_arrived)
    schedule.after_recording.append(lambda: _thread_state.model is None or sizes.time_products(_thread_state.model))


def install_for_whisper(module: Any) -> None:
    """Whisper detects the language first, and then calls the usual `generate` for each segment."""
    patch(module.WhisperGenerationMixin, "generate", _beginning, _ended)


def _beginning(_model: Any = None, inputs: Any = None, /, *_args: Any, **keywords: Any) -> str | None:
    own = _thread_state
    if own.model is not None:  # An assistant's draft is a part of one step.
        _native.time_decoding(False)
        return "draft"
    own.inputs = next(
        (each for each in (inputs, keywords.get("input_ids"), keywords.get("inputs")) if each is not None), None
    )
    if own.began:
        return None
    own.began = _native.now()
    return "request"


def _ended(kind: str, _result: Any, _error: BaseException | None) -> None:
    if kind == "draft":
        _native.time_decoding(True)
    else:
        _thread_state.began, _thread_state.inputs = 0, None


def _decoding(model: Any, input_ids: Any, /, *_args: Any, **keywords: Any) -> tuple[counts.Request, Any] | None:
    own, config = _thread_state, keywords.get("generation_config")
    if own.model is not None or not own.began or config is None or not counts.can_be_read(input_ids):
        return None
    if (streamer := keywords.get("streamer")) is not None:
        _time_streamer(type(streamer))
    request = counts.Request(model, own.inputs, input_ids, keywords)
    request.weights, request.place = sizes.count_weights(model), find_jobs_line(sys._getframe())
    if request.place not in _places:
        _places.add(request.place)
        _note_pipeline(sys._getframe())
    own.model = model
    _native.begin_decoding(own.began, request.sequences, request.length)
    return request, keywords.get("cache", keywords.get("past_key_values"))


def _decoded(state: tuple[counts.Request, Any], result: Any, _error: BaseException | None) -> None:
    request, cache = state
    _thread_state.model = None
    request.steps = _native.time_decoding(False)
    request.cache_bytes = sizes.measure_cache(cache)
    request.finish(result if counts.can_be_read(result) else peek(result, "sequences"))
    _thread_state.began = _native.now()


def _note_pipeline(frame: Any) -> None:
    while frame is not None and "/transformers/pipelines/" not in frame.f_code.co_filename:
        frame = frame.f_back
    if frame is not None:
        note_setting("uses_pipeline", True)


def _time_streamer(kind: type) -> None:
    def putting(*_args: Any, **_keywords: Any) -> bool:
        _native.span_begin("streamer")
        return True

    owner = next((each for each in kind.__mro__ if "put" in vars(each)), None)
    if owner is not None and owner not in _streamer_types and type(vars(owner)["put"]) is type(putting):
        _streamer_types.add(owner)
        patch(owner, "put", putting, lambda *_: _native.span_end("streamer"))
