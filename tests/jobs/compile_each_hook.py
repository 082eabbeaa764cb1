"""Compiles a function around each thing that has a hook, and prints its graphs and graph breaks."""

import io
import logging
import queue
import threading
import warnings

import torch
import tqdm
from parts import Model, loader, sgd
from torch._dynamo.utils import counters

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
model = Model().layers
optimizer = sgd(model)
values = torch.ones(4, 4)
model(values).sum().backward()
scaler, disabled = torch.amp.GradScaler("cpu"), torch.amp.GradScaler("cpu", enabled=False)
scaler.scale(values)
results, semaphore, batches = queue.Queue(), threading.Semaphore(100), iter(loader(50))

CALLS = {
    "scale": lambda: scaler.scale(values),
    "scaled step": lambda: disabled.step(optimizer),
    "clip": lambda: torch.nn.utils.clip_grad_norm_(list(model.parameters()), 1.0),
    "save": lambda: torch.save(values, io.BytesIO()),
    "queue": lambda: results.empty(),
    "semaphore": lambda: semaphore.acquire(),
    "next": lambda: next(batches),
    "tqdm": lambda: [each for each in tqdm.tqdm(range(2), disable=True) if each],
    "optimizer": lambda: sgd(model),
    "scheduler": lambda: torch.optim.lr_scheduler.StepLR(optimizer, 1),
    "warning": lambda: warnings.warn("careful", stacklevel=1),
    "backward": lambda: model(values).sum().backward(),
    "gradient": lambda: torch.func.grad(lambda each: each.sin().sum())(values),
}


def compile_around(call):
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(len(graph.graph.nodes)) or graph.forward)
    def around(values):
        before = values.sin()
        call()
        return before.cos()

    torch.compiler.reset()
    counters.clear()
    for _ in range(3):
        around(values)
    return graphs, sum(counters["graph_break"].values())


for name, call in CALLS.items():
    print(name, *compile_around(call))
