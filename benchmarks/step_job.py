"""step_job.py WATCHER LOOP RESULT.json: measures what a watcher adds to a step of a tiny model.

The steps come in pairs of short slices, with the watcher on in one slice of each pair. The watcher is stallwatch (under
`stallwatch run`), traceml (under `traceml run`), profiler or py-spy. The last two take only the plain loop.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch

watcher, loop, result = sys.argv[1:]
IS_FRAMEWORK = loop in ("Trainer", "Lightning")
SECONDS = 8 if IS_FRAMEWORK else 4
STEPS_IN_SLICE = 5 if IS_FRAMEWORK or loop == "accumulation" else 20
WARM_UP_STEPS = 50

torch.set_num_threads(1)
criterion = torch.nn.CrossEntropyLoss()
rows = torch.utils.data.TensorDataset(torch.randn(64, 16), torch.randint(0, 4, (64,)))
profiles: list[Any] = []


def make_model() -> Any:
    return torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))


def make_loader() -> Any:
    return torch.utils.data.DataLoader(rows, 4, sampler=itertools.cycle(range(64)))


def make_switch() -> Callable[[bool], object]:
    """The patches of stallwatch and of TraceML stay in place while they are off, so both costs are lower bounds."""
    if watcher == "stallwatch":
        module = vars(sys.modules["torch.optim.optimizer"])
        hooks = {name: module[name] for name in ("_global_optimizer_pre_hooks", "_global_optimizer_post_hooks")}
        no_hooks = {name: type(held)() for name, held in hooks.items()}
        pause = sys.modules["_stallwatch._native"].pause
        return lambda is_on: (pause(not is_on), module.update(hooks if is_on else no_hooks))
    if watcher == "traceml" and IS_FRAMEWORK:  # `traceml run` adds its callback, which asks this variable each time.
        return lambda is_on: os.environ.update(TRACEML_DISABLED=str(int(not is_on)))

    def switch_profiler(is_on: bool) -> None:
        while profiles:
            profiles.pop().stop()
        if is_on:
            profiles.append(torch.profiler.profile())
            profiles[0].start()

    return switch_profiler if watcher == "profiler" else lambda _: None


class Slices:
    """Switches the watcher between slices, and times them."""

    def __init__(self) -> None:
        self.is_on = True
        self.pairs: list[dict[bool, float]] = []
        self.switch = make_switch()
        self._schedule = self._run()

    def end_step(self) -> bool:
        """Returns whether to go on."""
        return next(self._schedule, False)

    def _run(self) -> Iterator[bool]:
        yield from itertools.repeat(True, WARM_UP_STEPS)
        chance, until = random.Random(1), time.perf_counter() + SECONDS
        while time.perf_counter() < until:
            self.pairs.append({})
            for is_on in chance.sample([False, True], 2):
                self.is_on = is_on
                self.switch(is_on)
                began = time.perf_counter()
                yield from itertools.repeat(True, STEPS_IN_SLICE)
                self.pairs[-1][is_on] = (time.perf_counter() - began) / STEPS_IN_SLICE
        self.switch(watcher != "profiler")


def make_models(slices: Slices) -> dict[bool, Any]:
    """Returns the model for the slices without the watcher, and for those with it."""
    if loop != "DDP":
        model = torch.compile(make_model(), backend="aot_eager") if loop == "compiled" else make_model()
        return {False: model, True: model}
    # stallwatch leaves a hook in DDP's graph, which the other model must not pay for.
    distributed: Any = torch.distributed
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    models = {}
    for is_on in (False, True):
        slices.switch(is_on)
        models[is_on] = torch.nn.parallel.DistributedDataParallel(make_model())
    return models


def pretend_gpu() -> Callable[[Any], Any]:
    """Returns what makes a loss pass for a GPU's. It takes stallwatch's way for one, but CUDA's own calls are free."""
    members = {"is_cpu": False, "is_cuda": True, "__torch_function__": torch._C._disabled_torch_function_impl}
    on_device = type("OnDevice", (torch.Tensor,), members)
    event = SimpleNamespace(query=lambda: True)
    stream = SimpleNamespace(record_event=lambda: event)
    vars(torch.cuda).update(is_current_stream_capturing=bool, current_stream=lambda _device: stream)
    return lambda loss: loss.as_subclass(on_device)


def make_step(slices: Slices) -> Callable[[], None]:
    models = make_models(slices)
    optimizers = {model: torch.optim.SGD(model.parameters(), lr=0.01) for model in set(models.values())}
    batches = itertools.repeat(rows[:4]) if loop == "no loader" else iter(make_loader())
    scaler = torch.amp.GradScaler("cpu")
    parts = 4 if loop == "accumulation" else 1
    prepare: dict[str, Callable[[Any], Any]] = {"scaler": scaler.scale, "accumulation": lambda loss: loss / parts}
    finish_loss = pretend_gpu() if loop == "pretend GPU" else prepare.get(loop, lambda loss: loss)
    traceml = importlib.import_module("traceml_ai") if watcher == "traceml" else None
    if traceml:
        traceml.init(mode="auto")

    def step() -> None:
        model = models[slices.is_on]
        optimizer = optimizers[model]
        with traceml.trace_step(model) if traceml and slices.is_on else contextlib.nullcontext():
            optimizer.zero_grad()
            for _ in range(parts):
                values, labels = next(batches)
                finish_loss(criterion(model(values), labels)).backward()
            if loop == "scaler":
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()

    return step


def run_trainer(slices: Slices) -> None:
    transformers: Any = importlib.import_module("transformers")

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layers = make_model()

        def forward(self, values: Any, labels: Any) -> Any:
            return {"loss": criterion(self.layers(values), labels)}

    class Timer(transformers.TrainerCallback):  # type: ignore[misc]
        def on_step_begin(self, _args: Any, _state: Any, control: Any, **_: Any) -> None:
            control.should_training_stop = not slices.end_step()

    options = {"save_strategy": "no", "report_to": [], "use_cpu": True, "disable_tqdm": True}
    arguments = transformers.TrainingArguments("out", max_steps=10**6, per_device_train_batch_size=4, **options)
    dataset = [{"values": values, "labels": labels} for values, labels in zip(*rows.tensors, strict=True)] * 1000
    transformers.Trainer(Model(), arguments, train_dataset=dataset, callbacks=[Timer()]).train()


def run_lightning(slices: Slices) -> None:
    lightning: Any = importlib.import_module("lightning")

    class Module(lightning.LightningModule):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.layers = make_model()

        def forward(self, values: Any) -> Any:
            return self.layers(values)

        def training_step(self, batch: Any, _number: int) -> Any:
            loss = criterion(self(batch[0]), batch[1])
            self.log("train_loss", loss)
            return loss

        def on_train_batch_end(self, *_: Any) -> None:
            self.trainer.should_stop = not slices.end_step()

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), lr=0.01)

    options = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    lightning.Trainer(max_epochs=1, **options).fit(Module(), make_loader())


def in_a_child(step: Callable[[], None], is_spied_on: bool) -> Callable[[], float]:
    """py-spy cannot be switched off, so each side has a process of its own."""
    near, far = multiprocessing.Pipe()

    def serve() -> None:
        while steps := far.recv():
            began = time.perf_counter()
            for _ in range(steps):
                step()
            far.send((time.perf_counter() - began) / steps)

    def take_turn() -> float:
        near.send(5 * STEPS_IN_SLICE)  # That is long enough for several samples.
        return float(near.recv())

    child = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
    child.start()
    if is_spied_on:
        spy = subprocess.Popen(["py-spy", "record", "--pid", str(child.pid), "-o", "spy.svg"], stdout=subprocess.PIPE)
        if not spy.stdout or b"Sampling" not in spy.stdout.readline():
            raise SystemExit("py-spy did not start")
    return take_turn


def main() -> None:
    slices = Slices()
    if IS_FRAMEWORK:
        (run_trainer if loop == "Trainer" else run_lightning)(slices)
    elif watcher == "py-spy":
        sides = {is_on: in_a_child(make_step(slices), is_on) for is_on in (False, True)}
        slices.pairs = [{side: sides[side]() for side in random.sample(list(sides), 2)} for _ in range(100)]
    else:
        step = make_step(slices)
        while slices.end_step():
            step()
    bare_s = statistics.median(pair[False] for pair in slices.pairs)
    added_s = statistics.median(pair[True] - pair[False] for pair in slices.pairs)
    with open(result, "w") as file:
        json.dump({"bare_us": 1e6 * bare_s, "added_us": 1e6 * added_s}, file)


main()
