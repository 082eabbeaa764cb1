"""The loss of a step, as it was before scaling and the division for accumulation, and the loss of an evaluation."""

from __future__ import annotations

import sys

from ... import _native
from . import readings
from .vocabulary import AUTO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# torch's built-in loss functions, and the place of `reduction` among the arguments of each.
FUNCTIONS = {
    "cross_entropy_loss": 3,
    "nll_loss_nd": 3,
    "binary_cross_entropy": 3,
    "binary_cross_entropy_with_logits": 4,
    "mse_loss": 2,
    "l1_loss": 2,
    "smooth_l1_loss": 2,
    "huber_loss": 2,
}
_SUM = 2


def divisor_of(node: Any, depth: int = 6) -> float:
    """What the last few operations of a loss divided it by, as its graph has it."""
    kind = type(node).__name__ if depth > 0 else ""
    if kind == "AddBackward0":
        first, second = (divisor_of(term, depth - 1) for term, _ in node.next_functions)
        return first if first == second else 1.0
    if kind not in ("DivBackward0", "MulBackward0") or node.next_functions[1][0] is not None:
        return 1.0
    # To unpack a tensor that the job's own hook has packed could run a part of the model again.
    other = node._saved_other if getattr(node._raw_saved_other, "unpack_hook", None) is None else None
    number = readings.read_tensor(other) if other is not None and other.is_cpu else None
    if not isinstance(number, float) or number == 0:
        return 1.0
    return divisor_of(node.next_functions[0][0], depth - 1) * (number if kind == "DivBackward0" else 1 / number)


class StepLoss:
    def __init__(self) -> None:
        self.parts: list[readings.Reading] = []
        self.parts_add_up = False  # the framework has weighted them so
        self.is_scaled = False
        self.was_published = False
        self._scaled: tuple[int, readings.Reading | None] = (0, None)
        self._divisor = 1.0
        self._accumulation = 0  # the most parts that a step has had

    def is_plain(self) -> bool:
        """One number on the host, as it stands."""
        return (
            len(self.parts) == 1 == max(self._accumulation, 1) and type(self.parts[0]) is float and not self.is_scaled
        )

    def take(self, loss: Any) -> readings.Reading | None:
        reading = readings.read_tensor(loss)
        if reading is not None and not self.parts_add_up and (self._accumulation != 1 or self.parts):
            self._divisor = divisor_of(loss.grad_fn)
        return reading

    def scale(self, reading: readings.Reading | None, scaled: Any) -> None:
        self.is_scaled = True
        self._scaled = (id(scaled), reading)

    def add(self, loss: Any) -> None:
        unscaled = self._scaled[1] if self._scaled[0] == id(loss) else None
        reading = unscaled if self.is_scaled else self.take(loss)
        if reading is not None and len(self.parts) < 65536:
            self.parts.append(reading)

    def publish(self, name: str, step: int, is_one_batch: bool = False) -> None:
        parts, self.parts = self.parts, []
        if not parts:
            return
        count = len(parts)
        self._accumulation = max(self._accumulation, count)
        # An epoch's last step may have fewer parts than the loss was divided for.
        was_divided = any(abs(self._divisor - each) < 1e-3 * each for each in (count, self._accumulation))
        # Undivided parts of one batch are terms of its loss, as a GAN's real and fake passes are.
        adds_up = self.parts_add_up or (is_one_batch and not was_divided)
        factor = 1.0 if adds_up else (self._divisor if was_divided else 1.0) / count
        self._divisor = 1.0
        self.was_published = True
        readings.publish(name, parts, factor, step)


class EvaluationLoss:
    """The mean of one loss function over an evaluation. Of several, only the script knows how they combine."""

    def __init__(self) -> None:
        self.parts: list[readings.Reading] = []
        self._targets = 0
        self._kinds: set[tuple[str, Any]] = set()
        self._is_evaluation = False

    def add(self, name: str, arguments: tuple[Any, ...], result: Any) -> None:
        torch = sys.modules["torch"]
        if len(arguments) <= FUNCTIONS[name] or len(self.parts) >= 4096 or type(result) is not torch.Tensor:
            self._kinds.update((("", 0), ("", 1)))
            return
        has_classes = name in ("cross_entropy_loss", "nll_loss_nd")
        shape = arguments[0].shape
        targets = shape.numel() // max(shape[1], 1) if has_classes and len(shape) > 1 else shape.numel()
        self._kinds.add((name, shape[1:2]))
        self._is_evaluation = self._is_evaluation or _native.is_evaluating()
        if result.dim() > 0:
            return
        if readings.is_being_transformed():
            return
        summed = result if arguments[FUNCTIONS[name]] == _SUM else result.detach().float() * targets
        reading = readings.read_tensor(summed)
        if isinstance(reading, float) and self.parts and isinstance(self.parts[-1], float):
            self.parts[-1] += reading
        elif reading is not None:
            self.parts.append(reading)
        self._targets += targets

    def publish(self, step: int) -> None:
        if self.parts and self._is_evaluation and len(self._kinds) == 1 and self._targets > 0:
            readings.publish(AUTO + "eval_loss", self.parts, 1 / self._targets, step)
        self.parts, self._targets, self._kinds, self._is_evaluation = [], 0, set(), False
