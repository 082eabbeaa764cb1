"""Where a run stands and how many steps it will make: by its framework, else its progress bar, else its scheduler."""

from __future__ import annotations

import math

from ... import _native
from ..progress_bars import open_bars
from .vocabulary import POSITION, TOTAL_STEPS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_STEPS_TO_WATCH = 3


def scheduled_steps(scheduler: Any) -> int | None:
    """Returns how often it expects to be stepped, if its schedule has an end."""
    own = vars(scheduler)
    if own.get("_schedulers") and own.get("_milestones"):
        last = scheduled_steps(own["_schedulers"][-1])
        return last and own["_milestones"][-1] + last
    decays = type(scheduler).__name__ == "PolynomialLR" or own.get("end_factor", 1) < own.get("start_factor", 0)
    given = [getattr(each, "keywords", {}).get("num_training_steps") for each in own.get("lr_lambdas", ())]
    for steps in (own.get("total_steps"), own.get("T_max"), own.get("total_iters") if decays else None, *given):
        if type(steps) is int and steps > 0:
            return steps
    return None


class Plan:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._scheduler: Callable[[], Any] | None = None  # It is a weak reference.
        self.trusts_optimizers_count = True
        self._total = 0
        self._is_the_frameworks = False
        self._is_the_bars = False
        self._scheduler_counts: list[int] = []

    def declare(self, position: int | None, total: int) -> None:
        self._is_the_frameworks = True
        if position is not None:
            _native.fact(POSITION, position)
        self._expect(total)

    def follow_scheduler(self, scheduler: Callable[[], Any]) -> None:
        self._scheduler = scheduler
        self._scheduler_counts = []
        _native.review_next_step()

    def resume_from(self, optimizer_steps: int) -> None:
        if not self._is_the_frameworks and _native.position() == 0:
            _native.fact(POSITION, optimizer_steps)

    def review(self, steps_in_epoch: float) -> bool:
        """Call it just before a step is counted. It returns whether it must see the next step too."""
        if self._is_the_frameworks:
            return False
        if self._scheduler is not None:
            self._consult_scheduler(self._scheduler())
        return not self._consult_bars(steps_in_epoch) or self._scheduler is not None

    def _expect(self, total: int) -> None:
        if total != self._total:
            self._total = total
            _native.fact(TOTAL_STEPS, total)

    def _consult_scheduler(self, scheduler: Any) -> None:
        counts = self._scheduler_counts
        counts.append(count if type(count := getattr(scheduler, "last_epoch", None)) is int else 0)
        if len(counts) < _STEPS_TO_WATCH:
            return
        self._scheduler = None
        stride = counts[2] - counts[1]
        # One that moves once an epoch counts no steps.
        if stride <= 0 or stride != counts[1] - counts[0]:
            return
        if counts[2] // stride > _native.position():
            _native.fact(POSITION, counts[2] // stride)
        if not self._is_the_bars and (total := scheduled_steps(scheduler)):
            self._expect(_native.position() + math.ceil((total - counts[2]) / stride))

    def _consult_bars(self, steps_in_epoch: float) -> bool:
        """Returns False while one must be seen at each step, since it moves only now and then."""
        is_settled = True
        for bar in tuple(open_bars.values()):
            if not bar.planned or not bar.is_the_whole_job():
                continue
            done = bar.done()
            is_settled = False
            if bar.mark is None:
                bar.mark = (done, _native.position(), False)
                continue
            was_done, position, has_moved = bar.mark
            if done > was_done:
                bar.mark = (done, _native.position(), True)
                steps_left = (bar.planned - done) * (_native.position() - position) / (done - was_done)
                is_settled = done - was_done >= _native.position() - position
            elif steps_in_epoch and not has_moved:
                steps_left = (bar.planned - done) * math.ceil(steps_in_epoch) - (_native.position() - position)
            else:
                continue
            self._is_the_bars = True
            self._expect(_native.position() + math.ceil(steps_left - 1e-9))
            break
        return is_settled


plan = Plan()
