"""What is known of this process's training loop, and the end of a step, which publishes it."""

from __future__ import annotations

import math

from ... import _native
from . import readings
from .losses import EvaluationLoss, StepLoss
from .plan import Plan
from .vocabulary import AUTO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .loaders import Feed

_LOSS, _LR, _EPOCH = AUTO + "loss", AUTO + "lr", AUTO + "epoch"


class Loop:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.plan = Plan()
        self.loss = StepLoss()
        self.evaluation_loss = EvaluationLoss()
        self.is_training = False  # it has made an optimizer, or a backward pass
        self.is_compiling = False
        self.has_gone_backward = False
        self.has_optimizer = False
        self.gives_grad_norm = False
        self.model: Callable[[], Any] | None = None  # a weak reference, like the next
        self.parameter: Callable[[], Any] | None = None
        self.parameter_version = 0
        self.latest_feed: Feed | None = None
        self.training_feed: Feed | None = None
        self.model_input = (0, 0)
        self.passes = 0  # backward, in this step
        self.batches = self.samples = self.tokens = 0  # likewise
        self.epoch = 0.0
        self.epochs_begun = 0
        self.updates = self.updates_at_backward = 0
        self.precision = ""  # of autocast
        self.due: tuple[Any, bool] | None = None  # a step that ends with its backward pass
        self.stepping: set[int] = set()
        self.stepped: set[int] = set()

    def update(self, optimizer: Any) -> bool:
        """Whether this is a step. Optimizers that each step once, in turn or one inside another, make one."""
        self.updates += 1
        is_step = not self.stepped or id(optimizer) in self.stepped
        if is_step:
            self.stepped.clear()
        self.stepped.add(id(optimizer))
        return is_step

    def end_step(self, optimizer: Any, skipped: bool = False) -> None:
        feed, plan = self.training_feed, self.plan
        plan.prepare_step(feed.length / self.batches if feed is not None and feed.length and self.batches else None)
        plan.position += 1
        _native.end_step(self.samples, self.tokens, skipped)
        self.passes = self.batches = self.samples = self.tokens = 0
        self.loss.publish(_LOSS, plan.position)
        if optimizer is not None and optimizer.param_groups:
            rate = optimizer.param_groups[0].get("lr")
            if type(rate) is float:
                _native.metric(_LR, rate, plan.position)
            else:
                readings.publish_value(_LR, rate, plan.position)
        if feed is not None and (feed.length or feed.used == 1):
            self._publish_epoch(feed.epochs_before + (feed.used / feed.length if feed.length else 0))
        if readings.in_flight:
            readings.publish_arrivals()

    def _publish_epoch(self, epoch: float) -> None:
        # To a hundredth, which spares a long run a point for each step.
        if math.floor(epoch * 100) != math.floor(self.epoch * 100) or self.epoch == 0:
            _native.metric(_EPOCH, epoch, self.plan.position)
        self.epoch = epoch


loop = Loop()
