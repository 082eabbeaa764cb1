"""The steps of a job that generates text: its first full-length call of `generate`, again and again."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from ..settings import models, state
from . import lines, offers, repeating, torch_loop
from .agent import Message

_SETTINGS = ("threads", "attention", "precision")
_FEWEST_TOKENS = 16  # A shorter answer is taken to be a warm-up, unless the next ones are as short.
_MOST_SKIPPED = 2


class GenerationLoop(torch_loop.TorchLoop):
    def __init__(self, generate: Callable[..., Any], uses_cache: bool) -> None:
        super().__init__(trains=False)
        self.generate, self.uses_cache = generate, uses_cache

    def introduce(self) -> Message:
        return {**super().introduce(), "unit": "token"}

    def offer(self, request: Message, usual: dict[str, float]) -> list[Message]:
        cache = {"setting": "use_cache", "from": "off", "to": "on", "line": lines.found.get("generate")}
        others = offers.list_offers(offers.Job(self, request, usual), _SETTINGS)
        return others if self.uses_cache or "use_cache" in state.wanted else [cache, *others]

    def check(self, request: Message) -> Message:
        if request["setting"] is None:
            return {}
        answers = []
        for settings in (request["before"], request["after"]):
            state.switch(settings)
            answers.append(self.generate(do_sample=False))
        if torch.equal(*answers):
            return {"difference": 0.0}
        return {"problem": "greedy decoding gives other tokens with it"}


def install(utils: Any) -> None:
    original = utils.GenerationMixin.generate
    calls = 0

    @functools.wraps(original)
    def generate_and_repeat(model: Any, *args: Any, **keywords: Any) -> Any:
        nonlocal calls
        if (
            torch_loop.generating is not None
            or models.has_optimizer
            or not repeating.is_wanted("use_cache", repeating.TRAINING_NAMES)
        ):
            return original(model, *args, **keywords)
        lines.note("generate")
        # A cache that the job passes in grows with each call.
        own = {
            name: copy.deepcopy(value) if name in ("cache", "past_key_values") else value
            for name, value in keywords.items()
            if name != "streamer"
        }

        def generate(**changes: Any) -> Any:
            torch.manual_seed(0)
            fresh: dict[str, Any] = {
                name: copy.deepcopy(own[name]) for name in ("cache", "past_key_values") if name in own
            }
            result = original(model, *args, **{**own, **fresh, **changes})
            return getattr(result, "sequences", result)

        config = keywords.get("generation_config") or model.generation_config
        uses_cache = keywords.get(
            "use_cache", config.use_cache if config.use_cache is not None else model.generation_config.use_cache
        )
        loop = torch_loop.generating = GenerationLoop(generate, uses_cache is not False)
        try:
            result = original(model, *args, **keywords)
            prompt = next(
                (each for each in (*args[:1], own.get("input_ids"), own.get("inputs")) if each is not None), None
            )
            skipped = 0 if model.config.is_encoder_decoder or prompt is None else prompt.shape[-1]
            calls += 1
            if getattr(result, "sequences", result).shape[-1] - skipped >= _FEWEST_TOKENS or calls > _MOST_SKIPPED:
                repeating.repeat(loop, lambda: {"samples": generate()[:, skipped:].numel()})
            return result
        finally:
            torch_loop.generating = None

    utils.GenerationMixin.generate = generate_and_repeat
