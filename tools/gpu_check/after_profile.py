"""Trains while it is profiled, and then uses torch's profiler and a CUDA graph, which must both still work."""

import json

import torch
from models import make_step, time_steps

step, _ = make_step("resnet18", {"bf16"})
time_steps(step, 400)
with torch.profiler.profile() as own:
    time_steps(step, 2)
kernels = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in own.events() or ())  # type: ignore[attr-defined]
replay, _ = make_step("resnet18", {"bf16", "graph"})
print(json.dumps({"kernels": kernels, "graph_ms": 1000 * time_steps(replay, 500)}))
