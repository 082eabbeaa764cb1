"""The numbers that the script gives to TensorBoard or Weights & Biases."""

from __future__ import annotations

from ... import _native
from ..patching import patch
from . import readings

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


def publish_all(values: Any, step: Any = None, depth: int = 0) -> None:
    """Publishes the numbers in a dict, and those in the dicts inside it."""
    if not isinstance(values, dict) or depth > _DEEPEST:
        return
    given = readings.read_number(step)
    is_given = isinstance(given, float) and 0 <= given < 2**53
    _native.log_values(values, int(given) if is_given else _native.position() if _native.is_training() else -1)  # type: ignore[arg-type]
    for prefix, inner in dict.items(values):
        if isinstance(prefix, str) and isinstance(inner, dict):
            named = {f"{prefix}/{name}": value for name, value in dict.items(inner) if isinstance(name, str)}
            publish_all(named, step, depth + 1)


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
