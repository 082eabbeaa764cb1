"""Checks that a setting leaves a PyTorch job's results alone. docs/tune.md states the tolerances."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import hashlib
import io
import itertools
import math
import pickle
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.utils import _pytree

from ..settings import datasets, loaders, models, state
from ..settings.tensors import is_rounding_coarse, keeping_state, list_tensors, relative_difference, without_dropout
from . import loader_pass
from .agent import Message
from .seeding import seed_all

if TYPE_CHECKING:
    from .torch_loop import CapturedCall, TorchLoop

# Each pair is the largest relative difference in the outputs, and in the gradients.
_TOLERANCE = (1e-3, 2e-2)
_COARSE_TOLERANCE = (5e-2, 3e-1)
_LOWERED_TOLERANCE = (2e-1, 1.0)
_DATA_TOLERANCE = 1e-5  # Another number of threads may round a sum differently.
_UPDATE_TOLERANCE = 1e-2
_WEIGHTS_UPDATED = 8

_MODEL_SETTINGS = (
    "threads",
    "attention",
    "gradient_checkpointing",
    "channels_last",
    "compile",
    "cuda_graphs",
    "precision",
)


def check(loop: TorchLoop, request: Message) -> Message:
    """Compares the job under the settings `before` and `after`, which differ in `setting`."""
    name, before, after = request["setting"], request["before"], request["after"]
    if name is None:
        try:
            form = _describe_saved(loop, after)
        except Exception:
            return {}  # The model cannot be called twice with the same inputs, as when it updates a cache.
        return {"form": {part: hashlib.sha256(repr(each).encode()).hexdigest() for part, each in form.items()}}
    if name in loaders.NAMES and loader_pass.latest is not None:
        return _check_samples(loader_pass.latest, before, after)
    if name == "trim_padding":  # It checks its own results, under `--apply` too.
        calls = [(root, call) for root, call in loop.calls.items() if root.model is not None and root.is_open()]
        return {"changes_random_stream": any(_is_random(root, call, {}) for root, call in calls)}
    if name == "optimizer":
        return _check_updates(loop, before, after)
    results: list[Message] = []
    for root, call in loop.calls.items() if name in _MODEL_SETTINGS and not loop.is_captured else ():
        if root.model is not None and root.is_open():
            results.append(_check_model(root, call, name, before, after))
    return max(results, key=lambda each: ("problem" in each, each.get("difference", 0)), default={})


def _is_same(one: Any, other: Any) -> bool:
    if type(one).__name__ == "ndarray" and one.dtype.kind in "biuf":
        one, other = torch.as_tensor(one), torch.as_tensor(other)
    if not isinstance(one, torch.Tensor):
        return not isinstance(one, (str, bytes, int, float)) or one == other or one != one
    if not isinstance(other, torch.Tensor) or (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    return (
        relative_difference([one], [other]) <= _DATA_TOLERANCE if one.is_floating_point() else torch.equal(one, other)
    )


def _fetch(loader: Any, indices: list[Any] | None, count: int, settings: dict[str, str], seed: int) -> list[list[Any]]:
    """Returns the leaves of each of a few batches, from a loader of our own that has those settings."""
    state.switch(settings)
    seed_all(seed)
    options: dict[str, Any] = loaders.choose_options(loader) | {"persistent_workers": False}
    if indices is None:
        options["batch_size"] = loader.batch_size
    else:
        options |= {"batch_sampler": indices} if loader._auto_collation else {"sampler": indices, "batch_size": None}
    own = torch.utils.data.DataLoader(
        loader.dataset,
        collate_fn=loader.collate_fn,
        worker_init_fn=loaders.choose_worker_start(loader),
        multiprocessing_context=loader.multiprocessing_context if options["num_workers"] else None,
        **options,
    )
    batches = itertools.islice(loaders.iterate_plainly(own), count)
    return [_pytree.tree_leaves(dict(batch) if hasattr(batch, "keys") else batch) for batch in batches]


def _check_samples(epoch: loader_pass.Pass, before: dict[str, str], after: dict[str, str]) -> Message:
    loader = epoch.loader
    state.switch(after)
    count = min(max(loaders.choose_options(loader)["num_workers"], 2), 4)
    if not epoch.is_indexed:
        batches = _fetch(loader, None, count, after, 1)
        if before.get("num_workers") == after.get("num_workers"):
            return {}
        if any(
            len(one) == len(other) and all(map(_is_same, one, other))
            for one, other in itertools.combinations(batches, 2)
        ):
            return {"problem": "two workers gave the same batch, so the dataset does not shard"}
        return {"changes_random_stream": True}
    indices = list(itertools.islice(loader._index_sampler, count))
    state_before = datasets.take_snapshot(loader)
    first, second, tuned = (
        _fetch(loader, indices, count, each, seed) for seed, each in enumerate((before, before, after))
    )
    is_random = False
    for one, again, other in zip(first, second, tuned, strict=True):
        if len(one) != len(again):
            is_random = True
            continue
        # What differs between two untuned reads is random, and all else must be the same.
        is_fixed = list(map(_is_same, one, again))
        is_random |= not all(is_fixed)
        if len(other) != len(one) or not all(itertools.compress(map(_is_same, one, other), is_fixed)):
            return {"problem": "the loader gave other samples for the same indices"}
    if is_random and epoch.history.counts_its_reads:
        changed = ", ".join(datasets.list_changes(state_before, datasets.take_snapshot(loader)))
        return {"problem": f"the samples may depend on the dataset's `{changed}`, which workers would not share"}
    # A loader draws a seed each time that it starts workers, so keeping them changes the order of later epochs.
    return {"changes_random_stream": is_random or before.get("persistent_workers") != after.get("persistent_workers")}


@contextlib.contextmanager
def _with_fresh_gradients(model: Any) -> Iterator[None]:
    saved = [(weight, weight.grad) for weight in model.parameters()]
    try:
        for weight, _ in saved:
            weight.grad = None
        yield
    finally:
        for weight, gradient in saved:
            weight.grad = gradient


def _run_model(
    root: models.Root, call: CapturedCall, settings: dict[str, str], seed: int = 0
) -> tuple[list[Any], list[Any]]:
    """Returns the outputs and the gradients for the captured batch, with the same random draws each time."""
    state.switch(settings)
    model = root.model
    with keeping_state(model), _with_fresh_gradients(model), torch.set_grad_enabled(call.has_gradients):
        torch.manual_seed(seed)
        with torch.autocast(root.device.type, call.autocast, enabled=call.autocast is not None):
            outputs = [each for each in list_tensors(root.run(call.inputs)) if each.is_floating_point()]
        # The job's loss may be computed outside the model, so a fixed random weighting of the outputs stands for it.
        ends = [each for each in outputs if each.requires_grad]
        ends = [each for each in ends if each.dim() == 0] or ends
        if ends:
            generator = torch.Generator().manual_seed(0)
            torch.autograd.backward(ends, [torch.randn(each.shape, generator=generator).to(each) for each in ends])
        gradients = [each.grad.to_dense().cpu() for each in model.parameters() if each.grad is not None]
        return [each.detach().cpu() for each in outputs], gradients


def _is_random(root: models.Root, call: CapturedCall, settings: dict[str, str]) -> bool:
    return relative_difference(*(_run_model(root, call, settings, seed)[0] for seed in (0, 1))) > _DATA_TOLERANCE


def _run_exactly(root: models.Root, call: CapturedCall, settings: dict[str, str]) -> tuple[list[Any], list[Any]]:
    """Runs the model with no autocast and no TF32 convolutions, which shows the job's own rounding error."""
    try:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return _run_model(root, dataclasses.replace(call, autocast=None), settings)
    except RuntimeError:  # The model needs autocast, or memory has run out.
        return [], []


def _find_differences(expected: tuple[list[Any], list[Any]], found: tuple[list[Any], list[Any]]) -> tuple[float, float]:
    if list(map(len, expected)) != list(map(len, found)):
        return math.inf, math.inf
    in_outputs = (relative_difference([one], [other]) for one, other in zip(expected[0], found[0], strict=True))
    return max(in_outputs, default=0), relative_difference(expected[1], found[1])


def _check_model(
    root: models.Root, call: CapturedCall, name: str, before: dict[str, str], after: dict[str, str]
) -> Message:
    # The reference is not compiled, and dropout stays as it is if there is none, since each change compiles anew.
    eager = {each: value for each, value in before.items() if each not in ("compile", "cuda_graphs")}
    if name not in ("compile", "cuda_graphs"):
        after = {each: value for each, value in after.items() if each in eager or each == name}
    is_random = _is_random(root, call, eager)
    with contextlib.ExitStack() as stack:
        if is_random:
            stack.enter_context(without_dropout(root.model))
            if inductor := sys.modules.get("torch._inductor.config"):
                stack.enter_context(inductor.patch(fallback_random=True))
        expected = _run_model(root, call, eager)
        found = _run_model(root, call, after)
        is_coarse = call.autocast is not None or is_rounding_coarse(root.model)
        own_errors = _find_differences(_run_exactly(root, call, eager), expected) if is_coarse else (0, 0)
    if list(map(len, expected)) != list(map(len, found)):
        return {"problem": "the model has other outputs or gradients with it"}
    tolerances = _LOWERED_TOLERANCE if name == "precision" else _COARSE_TOLERANCE if is_coarse else _TOLERANCE
    differences = _find_differences(expected, found)
    for what, difference, least, own in zip(("outputs", "gradients"), differences, tolerances, own_errors, strict=True):
        # A deep network amplifies rounding, and two equally good results can differ by the sum of their errors.
        tolerance = max(least, 2 * own if own < 1 else 0)
        if not difference <= tolerance:
            return {"problem": f"the model's {what} differ by {difference:.2%}, and {tolerance:.1%} is allowed"}
    draws_differently = is_random and name in ("compile", "cuda_graphs", "attention", "channels_last")
    return {"difference": max(differences), "changes_random_stream": draws_differently}


def _check_updates(loop: TorchLoop, before: dict[str, str], after: dict[str, str]) -> Message:
    """Updates copies of a few weights, with their state and a random gradient, in both ways."""
    worst = 0.0
    for optimizer in tuple(loop.optimizers):
        for group in optimizer.param_groups:
            weights = sorted(group["params"], key=torch.numel)[:_WEIGHTS_UPDATED]
            updates = []
            for settings in (before, after) if weights else ():
                state.switch(settings)
                torch.manual_seed(0)
                copies = [torch.nn.Parameter(each.detach().clone()) for each in weights]
                twin = copy.copy(optimizer)
                twin.param_groups = [{**group, "params": copies}]
                twin.state = type(optimizer.state)(dict)
                for weight, each in zip(weights, copies, strict=True):
                    each.grad = torch.randn_like(each)
                    if weight in optimizer.state:
                        twin.state[each] = copy.deepcopy(optimizer.state[weight])
                type(optimizer).step(twin)
                updates.append([each.detach() - weight.detach() for weight, each in zip(weights, copies, strict=True)])
            worst = max(worst, relative_difference(*updates) if updates else 0)
    is_coarse = any(
        group["params"][0].element_size() < 4
        for each in loop.optimizers
        for group in each.param_groups
        if group["params"]
    )
    if not worst <= (_COARSE_TOLERANCE[1] if is_coarse else _UPDATE_TOLERANCE):
        return {"problem": f"the optimizer's update differs by {worst:.2%}"}
    return {"difference": worst}


def _match_sizes(output: torch.Tensor, call: CapturedCall) -> bool:
    """Batches differ between launches, so this says only whether an output is as long as the model's input."""
    given = next((each for each in list_tensors(call.inputs) if each.dim() == 2 and not each.is_floating_point()), None)
    return given is None or output.dim() < 3 or output.shape[1] == given.shape[1]


def _describe_saved(loop: TorchLoop, settings: dict[str, str]) -> dict[str, object]:
    """Returns the form of what a checkpoint holds and of what an evaluation gives, with those settings."""
    form: dict[str, object] = {}
    for number, (root, call) in enumerate(loop.calls.items()):
        if root.model is None or not root.is_open() or loop.is_captured:
            continue
        state.switch(settings)
        form[f"a pickle of model {number}"] = _pickles_alone(root.model)
        tensors = {name: each for name, each in root.model.state_dict().items() if isinstance(each, torch.Tensor)}
        form[f"the checkpoint of model {number}"] = {
            name: (each.shape, each.dtype, each.is_contiguous()) for name, each in tensors.items()
        }
        if not loop.trains:
            continue
        autocast = torch.autocast(root.device.type, call.autocast, enabled=call.autocast is not None)
        with torch.no_grad(), keeping_state(root.model), autocast:
            outputs = list_tensors(root.run(call.inputs))
        form[f"an evaluation's output of model {number}"] = [
            (each.dim(), each.dtype, _match_sizes(each, call)) for each in outputs
        ]
    groups = [group for optimizer in loop.optimizers for group in optimizer.param_groups]
    form["the optimizer's checkpoint"] = sorted({repr((group.get("fused"), group.get("foreach"))) for group in groups})
    return form


class _PicklerWithoutTensors(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return "tensor" if isinstance(value, torch.Tensor) else None


def _pickles_alone(model: Any) -> bool:
    """Whether `torch.save(model)` works, and gives a file that loads where stallwatch is not."""
    pickled = io.BytesIO()
    try:
        _PicklerWithoutTensors(pickled).dump(model)
    except Exception:
        return False
    return b"_stallwatch" not in pickled.getvalue()
