"""Keras 3's `fit` and `predict`. The hooks on its backend count the steps, and its callbacks tell the rest."""

from __future__ import annotations

import _thread
import sys

from ... import _native
from ..jax import steps as jax_steps
from ..notes import note_setting
from ..ownership import find_jobs_line, list_jobs_names
from ..patching import patch
from ..stages import peek
from . import loggers, steps
from .plan import plan
from .vocabulary import CHECKPOINT, EVALUATION, OPTIMIZER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FEWEST_BATCHES = 5  # A shorter call only tries the model out, or serves a request.


class _Thread(_thread._local):
    step: int | None = None  # The logs of this step are about to become numbers, perhaps on a thread of Keras's.


_logging = _Thread()
_first_step = _logged_step = 0
_has_fitted = _is_predicting = False
_dataset_lines: dict[int, str] = {}  # The key is the id of a PyDataset's class.
_workers = (0, "")  # This describes the latest data: its workers and its line, or 0 if it is no PyDataset.


def install(keras: Any) -> None:
    if (backend := getattr(keras.backend, "backend", str)()) not in ("jax", "torch"):
        return
    callbacks, model = keras.callbacks.CallbackList, keras.Model
    patch(callbacks, "on_train_begin", _fitting)
    patch(callbacks, "on_epoch_begin", _beginning_epoch)
    patch(callbacks, "on_epoch_end", _ending_epoch)
    patch(callbacks, "_on_train_batch_end", _logging_step)
    patch(sys.modules["keras.src.utils.python_utils"], "pythonify_logs", lambda _logs: _logging.step, _logged)
    patch(keras.utils.PyDataset, "__init__", after=_made_dataset)
    patch(sys.modules["keras.src.trainers.epoch_iterator"].EpochIterator, "__init__", after=_made_iterator)
    patch(next(each for each in model.__mro__ if "evaluate" in vars(each)), "evaluate", phase=EVALUATION)
    for name in ("save", "save_weights"):
        patch(model, name, phase=CHECKPOINT)
    patch(callbacks, "on_predict_begin", _predicting)
    if backend == "torch":
        patch(sys.modules["keras.src.optimizers.base_optimizer"].BaseOptimizer, "apply", phase=OPTIMIZER)
        patch(callbacks, "on_predict_batch_begin", after=_beginning_prediction)
        patch(callbacks, "on_predict_batch_end", _ending_prediction)
    else:
        # Each batch is fetched after this callback, so the time before it is not input.
        for name in ("on_train_batch_begin", "on_predict_batch_begin"):
            patch(callbacks, name, after=lambda *_: _native.count_rest_as_other())


def _made_dataset(dataset: Any, _result: None, _error: BaseException | None) -> None:
    _dataset_lines[id(type(dataset))] = find_jobs_line(sys._getframe())


def _made_iterator(iterator: Any, _result: None, _error: BaseException | None) -> None:
    global _workers
    dataset = peek(peek(iterator, "data_adapter"), "py_dataset")
    workers = peek(dataset, "_workers")
    _workers = (max(workers, 1), _dataset_lines.get(id(type(dataset)), "")) if type(workers) is int else (0, "")


def _describe(activity: str) -> None:
    note_setting("framework", "keras")
    note_setting("activity", activity)
    note_setting("keras_workers", _workers[0])
    if _workers[1]:
        note_setting("keras_line", _workers[1])


def _fitting(*_args: Any, **_keywords: Any) -> None:
    global _has_fitted, _is_predicting
    _has_fitted, _is_predicting = True, False
    _describe("fit")
    jax_steps.stop_counting("predict_step")
    note_setting("jitted_step", _is_on_jax())
    steps.become_trainer()


def _beginning_epoch(callbacks: Any, epoch: int, *_args: Any, **_keywords: Any) -> None:
    global _first_step, _logged_step
    _first_step = _logged_step = _native.position()
    options = peek(callbacks, "params") or {}
    if type(each := options.get("steps")) is int and type(epochs := options.get("epochs")) is int:
        calls = -(-each // (peek(callbacks.model, "steps_per_execution") or 1)) if _is_on_jax() else each
        plan.declare(None, _first_step + calls * (epochs - epoch))


def _is_on_jax() -> bool:
    return bool(sys.modules["keras"].backend.backend() == "jax")


def _logging_step(_callbacks: Any, batch: int, *_args: Any, **_keywords: Any) -> None:
    _logging.step = min(_first_step + batch + 1, _native.position())


def _logged(step: int, logs: Any, _error: BaseException | None) -> None:
    global _logged_step
    _logging.step = None
    # Keras's threads can overtake each other. Its logs are running means, so the later step's include this one's.
    if step >= _logged_step:
        _logged_step = step
        loggers.publish_all(logs, step)


def _ending_epoch(_callbacks: Any, epoch: int, logs: Any = None) -> None:
    validation = {name: value for name, value in (logs or {}).items() if name.startswith("val_")}
    loggers.publish_all({**validation, "epoch": epoch + 1})


def _predicting(callbacks: Any, *_args: Any, **_keywords: Any) -> None:
    """In a job that only predicts, each batch is a step."""
    global _is_predicting
    batches = (peek(callbacks, "params") or {}).get("steps")
    _is_predicting = not _has_fitted and (batches is None or batches >= _FEWEST_BATCHES)
    _is_predicting = _is_predicting and "fit" not in list_jobs_names(sys._getframe())
    if not _is_predicting:
        return
    _describe("predict")
    plan.declare(None, _native.position() + batches if batches else 0)
    if _is_on_jax():
        jax_steps.also_steps.add("predict_step")
    else:
        steps.become_trainer()
        note_setting("jitted_step", True)


def _beginning_prediction(*_outcome: Any) -> None:
    if _is_predicting:
        _native.begin_whole_step()


def _ending_prediction(_callbacks: Any, _batch: int, logs: Any = None) -> None:
    if _is_predicting:
        shape = peek((logs or {}).get("outputs"), "shape")
        _native.end_whole_step(shape[0] if shape else 0)
