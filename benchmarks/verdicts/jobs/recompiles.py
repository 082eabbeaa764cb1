"""A compiled model gets a new sequence length at every step."""

import torch
from common import FIXED, timed
from torch_parts import mlp

torch._dynamo.config.recompile_limit = 100
layers = mlp(512, 2)
model = torch.compile(layers, backend="aot_eager", dynamic=FIXED)
optimizer = torch.optim.SGD(layers.parameters(), lr=0.01)
with timed():
    for length in range(200, 214):
        model(torch.randn(4, length, 512)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
