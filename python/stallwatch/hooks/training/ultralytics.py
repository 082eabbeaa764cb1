"""Ultralytics, whose one endless iterator and growing accumulation hide how long the run is."""

from __future__ import annotations

import math

from ..patching import patch
from . import loggers
from .state import loop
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
    if (feed := loop.training_feed) is None:
        return
    feed.length = len(trainer.train_loader)
    left_in_epoch = -feed.used % feed.length
    left = left_in_epoch + (trainer.epochs - trainer.epoch - 1) * feed.length
    loop.plan.declare(None, loop.position + 1 + math.floor(left / trainer.accumulate))
