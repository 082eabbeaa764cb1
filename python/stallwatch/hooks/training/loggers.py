"""The numbers that the script gives to TensorBoard or Weights & Biases."""

from __future__ import annotations

from ... import _native
from ..patching import patch
from . import readings
from .state import loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DEEPEST = 3

# A framework is passing on to its loggers what we have from it already.
_relaying = 0


def relays(owner: object, name: str) -> None:
    def count(change: int) -> bool:
        global _relaying
        _relaying += change
        return True

    patch(owner, name, lambda *_, **__: count(1), lambda *_: count(-1))


def publish_all(values: Any, step: Any = None, prefix: str = "", depth: int = 0) -> None:
    if not isinstance(values, dict) or depth > _DEEPEST:
        return
    reading = readings.read(step)
    is_given = isinstance(reading, float) and 0 <= reading < 2**53
    at = int(reading) if is_given else loop.position if loop.is_training else -1  # type: ignore[arg-type]
    for name, value in dict.items(values):
        if isinstance(name, str):
            readings.publish_value(prefix + name, value, at)
            publish_all(value, step, f"{prefix}{name}/", depth + 1)


def _publish_own(values: Any, step: Any) -> None:
    if not _relaying and _native.recording():
        publish_all(values, step)


def install_for_tensorboard(writer: Any) -> None:
    def adding(_writer: Any, tag: Any, scalar_value: Any, global_step: Any = None, *_: Any, **__: Any) -> None:
        _publish_own({str(tag): scalar_value}, global_step)

    def adding_all(
        _writer: Any, main_tag: Any, tag_scalar_dict: Any, global_step: Any = None, *_: Any, **__: Any
    ) -> None:
        _publish_own({str(main_tag): tag_scalar_dict}, global_step)

    patch(writer.SummaryWriter, "add_scalar", adding)
    patch(writer.SummaryWriter, "add_scalars", adding_all)


def install_for_wandb(wandb_run: Any) -> None:
    patch(wandb_run.Run, "log", lambda _run, data=None, step=None, *_, **__: _publish_own(data, step))
