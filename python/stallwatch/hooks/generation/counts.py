"""Counts a request's tokens without their padding. What is on a GPU is copied behind its work, and counted later."""

from __future__ import annotations

import sys

from ... import _native
from ..notes import note_limit
from ..records import REQUEST
from ..stages import peek
from ..training import readings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_USUAL_CRITERIA = ("MaxLengthCriteria", "MaxTimeCriteria", "EosTokenCriteria")

_waiting: list[tuple[Any, Request]] = []  # Each request's tensors are on the host once the event has passed.


def can_be_read(value: Any) -> bool:
    return type(value) is sys.modules["torch"].Tensor and readings.is_readable_now()


def _list_ids(ids: Any) -> list[int]:
    ids = ids.tolist() if can_be_read(ids) and ids.is_cpu else ids
    return [ids] if type(ids) is int else list(ids) if type(ids) in (list, tuple) else []


class Request:
    @readings.unseen
    def __init__(self, model: Any, inputs: Any, input_ids: Any, keywords: dict[str, Any]) -> None:
        config = keywords["generation_config"]
        mask: Any = keywords.get("attention_mask")
        rows, self.length = input_ids.shape
        beams, returned = config.num_beams or 1, config.num_return_sequences or 1
        self.copies = max(beams, returned)
        self.prompts = max(rows // self.copies, 1)
        self.sequences, self.searches_beams = self.prompts * returned, beams > 1
        self.width = self.length
        # An encoder's text is the prompt. Audio and images are no tokens, and leave only the decoder's.
        if model.config.is_encoder_decoder and can_be_read(inputs) and not inputs.is_floating_point():
            self.width = inputs.shape[-1]
        elif can_be_read(keywords.get("inputs_embeds")):
            self.width = keywords["inputs_embeds"].shape[1]
        self.mask = mask if can_be_read(mask) and mask.shape == (rows, self.width) else None
        self.ends = _list_ids(config.eos_token_id)
        # A sequence that another criterion ends is followed by padding, with no end token before it.
        has_others = any(type(each).__name__ not in _USUAL_CRITERIA for each in keywords.get("stopping_criteria", ()))
        self.pads = (_list_ids(config.pad_token_id) or self.ends[:1]) if has_others and self.ends else []
        self.uses_cache = bool(keywords.get("use_cache", peek(config, "use_cache")))
        processors = keywords.get("logits_processor") or ()
        if not input_ids.is_cpu and any(not type(each).__module__.startswith("transformers.") for each in processors):
            note_limit("the time in the job's own logits processor: on a GPU it counts as the model's")
        self.is_streamed = keywords.get("streamer") is not None
        self.answers: Any = None
        self.weights, self.place = (0, 0), ""
        self.steps = self.cache_bytes = self.generated = 0

    @readings.unseen
    def finish(self, sequences: Any) -> None:
        """`sequences` is None if the request has failed."""
        self.generated = self.steps
        if can_be_read(sequences) and sequences.dim() == 2:
            self.generated = max(sequences.shape[1] - self.length, 0)
            self.answers = sequences[:, self.length :] if self.ends and len(sequences) > 1 else None
        send_arrived()
        elsewhere = [each for each in (self.mask, self.answers) if each is not None and not each.is_cpu]
        if not elsewhere:
            return self.send()
        if not all(each.is_cuda for each in elsewhere):
            note_limit(f"padding in tokens on {elsewhere[0].device.type}: to read it would wait for the device")
            self.mask = self.answers = None
            return self.send()
        self.mask, self.answers = (
            each if each is None else each.to("cpu", non_blocking=True) for each in (self.mask, self.answers)
        )
        _waiting.append((sys.modules["torch"].cuda.current_stream(elsewhere[0].device).record_event(), self))
        return send_arrived()

    def send(self) -> None:
        prompts = self.mask[:: self.copies].sum(1).tolist() if self.mask is not None else [self.width] * self.prompts
        answers = [self.generated] * self.sequences
        if self.answers is not None:
            answers = list(map(self._measure, self.answers.tolist()))
        _native.send_fields(
            REQUEST,
            self.prompts,
            len(answers),
            int(sum(prompts)),
            self.width * self.prompts,
            (self.width - int(max(prompts))) * self.prompts,
            sum(answers),
            self.steps * self.sequences,
            0 if self.searches_beams else self.generated * len(answers) - sum(answers),
            round((sum(each * each for each in answers) / len(answers)) ** 0.5),
            max(answers),
            self.cache_bytes // 1024,
            self.uses_cache,
            self.is_streamed,
            self.weights[0] // 1000,
            self.weights[1] // 1000,
            self.place,
        )

    def _measure(self, answer: list[int]) -> int:
        """The end token counts, since the model has generated it."""
        ends = [answer.index(end) + 1 for end in self.ends if end in answer]
        length = min(ends, default=len(answer))
        while length > 0 and answer[length - 1] in self.pads and answer[length - 1] not in self.ends:
            length -= 1
        return length


@readings.unseen
def send_arrived() -> None:
    for _ in range(len(_waiting)):
        try:
            event, request = entry = _waiting.pop(0)
        except IndexError:  # Another thread has taken it.
            return
        request.send() if event.query() else _waiting.append(entry)
