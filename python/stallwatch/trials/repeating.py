"""Tunes work that a job does only once or a few times, by doing it again and again. Each time is one step."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable

from ..hooks.ownership import list_jobs_names
from . import agent

_TRAINING = r"backward|optim|optax|keras|\w*Trainer\w*"
TRAINING_NAMES = re.compile(_TRAINING)
MODEL_NAMES = re.compile(_TRAINING + r"|\w*Model\w*|pipeline|SentenceTransformer|InferenceSession")
_FRAMEWORKS = ("torch", "transformers", "jax", "keras", "onnxruntime")


def is_wanted(setting: str, later: re.Pattern[str]) -> bool:
    """Whether to tune this call. A name like `later` in the job's code shows that its main loop is still to come."""
    if agent.has_begun():
        return False
    if setting in os.environ.get("STALLWATCH_ONLY", "").split(","):
        return True
    names = list_jobs_names(sys._getframe())
    has_a_framework = any(each in sys.modules or each in names for each in _FRAMEWORKS)
    return not (has_a_framework and any(map(later.fullmatch, names)))


def repeat(loop: agent.Loop, step: Callable[[], dict[str, int]]) -> None:
    """`step` returns its counts. This returns only if `tune` lets the job go on."""
    agent.end_step(loop)
    while (current := agent.current()) is not None and current.loop is loop and not current.is_released:
        for name, amount in step().items():
            current.meter.add(name, amount)
        agent.end_step(loop)
