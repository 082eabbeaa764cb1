"""Tunes work that a job does only once or a few times, by doing it again and again. Each time is one step."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from ..hooks.ownership import is_the_jobs
from . import agent

TRAINING_WORDS = ("backward", "optim", "Trainer", "optax", "keras")
MODEL_WORDS = (*TRAINING_WORDS, "Model", "pipeline", "SentenceTransformer", "InferenceSession")


def is_wanted(setting: str, words: tuple[str, ...]) -> bool:
    """Whether to tune this call. One of the words in the job's code shows that its main loop is still to come."""
    if agent.has_begun():
        return False
    if setting in os.environ.get("STALLWATCH_ONLY", "").split(","):
        return True
    frame: Any = sys._getframe()
    names: set[str] = set()
    while frame := frame.f_back:
        if is_the_jobs(frame.f_code.co_filename):
            names.update(_list_names(frame.f_code), frame.f_globals)
    return not any(word in name for word in words for name in names)


def _list_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _list_names(inner)


def repeat(loop: agent.Loop, step: Callable[[], dict[str, int]]) -> None:
    """`step` returns its counts. This returns only if `tune` lets the job go on."""
    agent.end_step(loop)
    while (current := agent.current()) is not None and current.loop is loop and not current.is_released:
        for name, amount in step().items():
            current.meter.add(name, amount)
        agent.end_step(loop)
