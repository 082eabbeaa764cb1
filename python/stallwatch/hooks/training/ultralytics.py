"""Ultralytics, whose one endless iterator and growing accumulation hide how long the run is."""

from __future__ import annotations

import math

from ... import _native
from ..patching import patch
from . import loggers
from .plan import plan
from .vocabulary import CHECKPOINT, EVALUATION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(module: Any) -> None:
    trainer = module.BaseTrainer
    for name in ("validate", "final_eval"):
        patch(trainer, name, phase=EVALUATION)
    patch(trainer, "save_model", phase=CHECKPOINT)
    patch(trainer, "optimizer_step", _stepping)
    patch(trainer, "save_metrics", lambda _trainer, metrics: loggers.publish_all(metrics))


def _stepping(trainer: Any) -> None:
    length = len(trainer.train_loader)
    if (used := _native.set_epoch_length(length)) is not None:
        left = -used % length + (trainer.epochs - trainer.epoch - 1) * length
        plan.declare(None, _native.position() + 1 + math.floor(left / trainer.accumulate))
