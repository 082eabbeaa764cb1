"""The settings that decide a job's speed, noted so that a report never advises what the job already does.

Everything here only reads. docs/run-format.md lists the names.
"""

from __future__ import annotations

import os
import sys

from . import debug_modes
from .notes import note_setting
from .ownership import OUR_PACKAGE, package_of
from .patching import patch
from .stages import peek

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any

# The autograd nodes of the operators that autocast lowers, and the inputs that they save.
_MATRIX_NODES = ("AddmmBackward", "MmBackward", "BmmBackward", "ConvolutionBackward", "LinearBackward")
_SAVED_INPUTS = ("_raw_saved_mat1", "_raw_saved_self", "_raw_saved_input")
_HALF_TYPES = ("bfloat16", "float16")
_MOST_NODES = 2000
_MOST_LOADERS = 64
_MOST_PREFETCHED = 8
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# These make their loaders from their own arguments, so the line that calls them is not the one to change.
_MAKE_THEIR_OWN_LOADERS = ("transformers", "accelerate", "lightning", "pytorch_lightning", "ultralytics", "keras")


class _Looks:
    """Looks grow ever rarer, so a value that two in a row have seen has held for much of the run."""

    def __init__(self) -> None:
        self.seen: dict[str, object] = {}

    def note(self, settings: dict[str, object]) -> None:
        for name, value in settings.items():
            if self.seen.get(name, value) == value:
                note_setting(name, value)
            self.seen[name] = value


_training, _model = _Looks(), _Looks()
_loader_lines: dict[int, str] = {}  # by the id of the dataset, which Accelerate hands on to a loader of its own


def forget() -> None:
    """So that the next recorder is told too."""
    global _training, _model
    _training, _model = _Looks(), _Looks()


def install(torch: Any) -> None:
    patch(torch.utils.data.DataLoader, "__init__", after=_made_loader)
    patch(torch, "set_num_threads", _setting_threads)
    patch(torch, "compile", _compiling)


def note_thread_variable(_module: object) -> None:
    """For a library whose pool takes its size from the environment as it is imported."""
    if not _is_a_worker() and (name := next((each for each in THREAD_VARIABLES if os.environ.get(each)), None)):
        note_setting("thread_variable", f"{name}={os.environ[name]}")


def look_at_training(outputs: Sequence[Any], optimizers: Iterable[Any], autocast: str) -> None:
    """Call it just before a backward pass, at passes 1, 2, 4 and so on. `autocast` is the type if it is known."""
    torch = sys.modules["torch"]
    if not _training.seen:
        with torch._C.DisableTorchFunction():
            _describe_training(torch, outputs, [group for each in optimizers for group in each.param_groups], autocast)
    _training.note({**_read_switches(torch), "detect_anomaly": torch._C.is_anomaly_enabled()})


def look_at_model(model: Any) -> None:
    """Call it at a model's outermost call, at calls 1, 2, 4 and so on."""
    if _training.seen:
        return
    torch = sys.modules["torch"]
    if not _model.seen and isinstance(model, torch.nn.Module):
        _describe_model(model)
    _model.note(_read_switches(torch))


def find_loader_line(dataset: object) -> str | None:
    """Where the job made the DataLoader of a dataset, as FILE:LINE."""
    return _loader_lines.get(id(dataset))


def note_first_batch(fetched: int) -> None:
    """A loop that has fetched many batches before its first backward pass has skipped them, as on a resume."""
    if fetched > _MOST_PREFETCHED:
        note_setting("skipped_batches", fetched - 1)


def _read_switches(torch: Any) -> dict[str, object]:
    switches = {
        "threads": torch._C.get_num_threads(),
        "compile": bool(peek(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER")),
        "debug_modes": debug_modes.read_in_loop(),
    }
    if peek(torch.cuda, "_initialized"):
        switches["cudnn_benchmark"] = torch._C._get_cudnn_benchmark()
    return switches


def _describe_model(model: Any) -> None:
    modules = list(sys.modules["torch"].nn.Module.modules(model))
    kinds = (peek(peek(module, "config"), "_attn_implementation") for module in modules)
    if attention := next((kind for kind in kinds if type(kind) is str), None):
        note_setting("attention", attention)


def _describe_training(torch: Any, outputs: Sequence[Any], groups: list[dict[str, Any]], autocast: str) -> None:
    """The autograd graph shows what the forward pass really did, whichever library set it up."""
    nodes = list(_walk_graph(torch, outputs))
    products = [node for node in nodes if type(node).__name__.startswith(_MATRIX_NODES)]
    types = {str(each.dtype) for node in products for each in getattr(node, "_input_metadata", ())}
    parameter = next((each for group in groups for each in group["params"]), None)
    precision = next((half for half in _HALF_TYPES if "torch." + half in types), autocast)
    if precision or parameter is not None:
        note_setting("precision", (precision or str(parameter.dtype)).removeprefix("torch."))  # type: ignore[union-attr]
    is_reentrant = any(type(node).__name__ == "CheckpointFunctionBackward" for node in nodes)
    note_setting("gradient_checkpointing", is_reentrant or any(map(_is_recomputed, products)))
    if groups:
        note_setting("fused_optimizer", all(group.get("fused") is True for group in groups))


def _walk_graph(torch: Any, outputs: Sequence[Any]) -> Iterator[Any]:
    """The nodes nearest to the loss."""
    nodes = [each.grad_fn for each in outputs if isinstance(each, torch.Tensor) and each.grad_fn is not None]
    known = set(map(id, nodes))
    for node in nodes:
        yield node
        for earlier, _ in node.next_functions if len(nodes) < _MOST_NODES else ():
            if earlier is not None and id(earlier) not in known:
                known.add(id(earlier))
                nodes.append(earlier)


def _is_recomputed(node: Any) -> bool:
    """It reads only which hook would unpack a saved input, since unpacking would start the recomputation."""
    hooks = (getattr(getattr(node, name, None), "unpack_hook", None) for name in _SAVED_INPUTS)
    return any(peek(hook, "__module__") == "torch.utils.checkpoint" for hook in hooks)


def _is_a_worker() -> bool:
    return peek(sys.modules.get("multiprocessing.process"), "_parent_process") is not None


def _find_users_line() -> str | None:
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        file = frame.f_code.co_filename
        if package_of(file) in _MAKE_THEIR_OWN_LOADERS:
            return None
        if not package_of(file) and not file.startswith(OUR_PACKAGE):
            return f"{file}:{frame.f_lineno}"
    return None


def _made_loader(loader: Any, _result: None, error: BaseException | None) -> None:
    is_for_a_check = sys._getframe(1).f_code.co_filename.startswith(OUR_PACKAGE)
    if error is None and not is_for_a_check and (line := _find_users_line()):
        if len(_loader_lines) >= _MOST_LOADERS:
            del _loader_lines[next(iter(_loader_lines))]
        _loader_lines[id(peek(loader, "dataset"))] = line


def _setting_threads(count: object) -> None:
    if type(count) is not int or _is_a_worker():
        return
    if line := _find_users_line():
        note_setting("threads", count)
        note_setting("threads_line", line)
    elif package_of(sys._getframe(1).f_code.co_filename) in _MAKE_THEIR_OWN_LOADERS:
        note_setting("threads_set_by", package_of(sys._getframe(1).f_code.co_filename))


def _compiling(*_args: Any, dynamic: object = None, **_keywords: Any) -> None:
    if dynamic is True:
        note_setting("compile_dynamic", True)
