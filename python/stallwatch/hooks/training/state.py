"""What is known of this process's training loop, and the end of a step, which publishes it."""

from __future__ import annotations

from ... import _native
from .. import cuda
from . import readings
from .losses import EvaluationLoss, StepLoss
from .plan import Plan
from .vocabulary import AUTO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LOSS, _LR = AUTO + "loss", AUTO + "lr"

# A plain loop is looked at after this many steps and seconds, in case it has opened a progress bar.
_PLAIN_STEPS = 50
_PLAIN_S = 0.25


class Loop(_native.LoopTally):
    def __init__(self) -> None:
        self.has_compiled = False
        self.reduces_in_backward = False
        self.reset()

    def reset(self) -> None:
        self.latest_feed = self.training_feed = None
        self.position = self.updates = self.passes = self.batches = self.samples = self.tokens = self.plain_until = 0
        self.epoch = 0.0
        self.looked_at = (0, 0.0)  # a position and a time
        self.has_plain_loss = False
        self.plan = Plan(self)
        self.loss = StepLoss()
        self.evaluation_loss = EvaluationLoss()
        self.is_training = False  # it has made an optimizer, or a backward pass
        self.is_compiling = False
        self.has_gone_backward = False
        self.has_optimizer = False
        self.gives_grad_norm = False
        self.is_alone = False  # the latest optimizer
        self.model: Callable[[], Any] | None = None  # a weak reference, like the next
        self.parameter: Callable[[], Any] | None = None
        self.parameter_version = 0
        self.model_input = (0, 0, 0, 0)
        self.companions: set[Any] = set()  # feeds, besides the latest
        self.trains_in_training_mode = True
        self.step_size = (0, 0, 0)  # in batches, samples and tokens
        self.steps_without_batch = 0
        self.epochs_begun = 0
        self.updates_at_backward = 0
        self.precision = ""  # of autocast
        self.due: tuple[Any, bool] | None = None  # a step that ends with its backward pass
        self.stepping: set[int] = set()
        self.stepped: set[int] = set()

    def update(self, optimizer: Any) -> bool:
        """Whether this is a step. Optimizers that each step once, in turn or one inside another, make one."""
        self.updates += 1
        is_step = not self.stepped or id(optimizer) in self.stepped
        self.is_alone = self.stepped == {id(optimizer)}
        if is_step:
            self.stepped.clear()
        self.stepped.add(id(optimizer))
        return is_step

    def end_step(self, optimizer: Any, skipped: bool = False) -> None:
        feed = self.training_feed
        if feed is not None:
            self._count_replayed_batches(feed)
        is_one_batch = feed is not None and self.batches == 1
        is_settled = self.plan.prepare_step(
            feed.length / self.batches if feed and feed.length and self.batches else None
        )
        is_plain = self.passes == 1 and (self.has_plain_loss or self.loss.is_plain())
        if not self.count_step(optimizer, skipped):
            is_plain = False
            readings.publish_value(_LR, optimizer.param_groups[0]["lr"], self.position)
        self.loss.publish(_LOSS, self.position, is_one_batch)
        if readings.in_flight:
            readings.publish_arrivals()
        cuda.report_memory()
        if is_plain and self.is_alone and not (self.has_compiled or self.reduces_in_backward):
            self.plain_optimizer = id(optimizer)
            self.plain_until = self.position + (self._steps_to_next_look() if is_settled else 0)
        else:
            self.plain_until = 0

    def _steps_to_next_look(self) -> int:
        (position, then), self.looked_at = self.looked_at, (self.position, _native.now() / 1e9)
        steps = self.position - position
        return max(_PLAIN_STEPS, min(2 * steps, int(steps * _PLAIN_S / (self.looked_at[1] - then + 1e-6))))

    def _count_replayed_batches(self, feed: Any) -> None:
        """As itertools.cycle gives them. One step with none is only the end of a loader that fetches ahead."""
        self.steps_without_batch = 0 if self.batches else self.steps_without_batch + 1
        if self.batches and (feed.used != feed.length or not self.step_size[0]):
            self.step_size = (self.batches, self.samples, self.tokens)
        elif self.steps_without_batch > 1:
            steps = 2 if self.steps_without_batch == 2 else 1
            batches, self.samples, self.tokens = (steps * each for each in self.step_size)
            feed.fetched = feed.used = feed.used + batches


loop = Loop()
