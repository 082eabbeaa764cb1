"""The loss of a step, as it was before scaling and the division for accumulation, and the loss of an evaluation."""

from __future__ import annotations

import sys

from ... import _native
from . import readings
from .vocabulary import AUTO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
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
_MOST_PARTS = 65536
_MOST_PARTS_OF_A_FIRST_STEP = 64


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
        self.differentiated: list[readings.Reading] = []  # by autograd.grad, which stands in if there is no other
        self.parts_add_up = False  # the framework has weighted them so
        self.is_scaled = False
        self.was_published = False
        self._unscaled: dict[int, readings.Reading | None] = {}  # by the id of what the scaler made of each
        self._is_of_elements = False
        self._divisor = 1.0
        self._accumulation = 0  # the most parts that a step has had

    def is_plain(self) -> bool:
        """One number on the host, as it stands."""
        return (
            len(self.parts) == 1 == max(self._accumulation, 1) and type(self.parts[0]) is float and not self.is_scaled
        )

    def take(self, outputs: Sequence[Any]) -> readings.Reading | None:
        """Of the tensors that one backward pass starts from."""
        if len(outputs) > 1 or (reading := readings.read_tensor(outputs[0])) is None:
            reading = readings.read_mean(outputs)
            # More than a number for each sample may as well be a pipeline stage's activations.
            self._is_of_elements = reading is not None and any(
                sum(size > 1 for size in each.shape) > 1 for each in outputs
            )
        if reading is not None and not self.parts_add_up and (self._accumulation != 1 or self.parts):
            self._divisor = divisor_of(outputs[0].grad_fn) if len(outputs) == 1 else 1.0
        return reading

    def scale(self, reading: readings.Reading | None, scaled: Any) -> None:
        self.is_scaled = True
        if len(self._unscaled) < _MOST_PARTS:
            self._unscaled[id(scaled)] = reading

    def add(self, outputs: Sequence[Any], may_be_scaled_unseen: bool) -> None:
        unscaled, self._unscaled = self._unscaled, {}
        if unscaled:
            # The job may have gone on computing with what the scaler returned.
            parts = [unscaled[id(outputs[0])]] if id(outputs[0]) in unscaled else list(unscaled.values())
        else:
            parts = [] if self.is_scaled and may_be_scaled_unseen else [self.take(outputs)]
        if len(self.parts) < _MOST_PARTS:
            self.parts += [part for part in parts if part is not None]

    def publish_if_skipped(self, name: str, step: int) -> None:
        """Before a backward pass. A job may leave out the step whose loss is not finite, and go on so for ever."""
        usual = self._accumulation or _MOST_PARTS_OF_A_FIRST_STEP
        if len(self.parts) >= usual and any(map(readings.is_known_bad, self.parts[-usual:])):
            del self.parts[:-usual]
            self.publish(name, step)

    def publish(self, name: str, step: int, is_one_batch: bool = False) -> None:
        parts, self.parts = self.parts or self.differentiated, []
        self.differentiated = []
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
        self.was_published = self.was_published or not self._is_of_elements
        readings.publish(name + "_elements" if self._is_of_elements else name, parts, factor, step)
        self._is_of_elements = False


class EvaluationLoss:
    """The mean of one loss function over an evaluation. Of several, only the script knows how they combine."""

    def __init__(self) -> None:
        self.parts: list[readings.Reading] = []
        self._targets = 0
        self._kinds: set[tuple[str, Any]] = set()
        self._is_evaluation = False

    @readings.unseen
    def add(self, name: str, arguments: tuple[Any, ...], result: Any) -> None:
        torch = sys.modules["torch"]
        if not readings.is_readable_now():
            return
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
