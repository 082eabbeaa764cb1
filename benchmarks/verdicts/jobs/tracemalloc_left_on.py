"""tracemalloc was started to find a leak, and never stopped."""

import tracemalloc

import torch
from common import FIXED, timed
from torch_parts import mlp, table, train_step

model = mlp(128, 6)
optimizer = torch.optim.Adam(model.parameters())
if not FIXED:
    tracemalloc.start(25)
with timed():
    for batch in torch.utils.data.DataLoader(table(64 * 100, 128), batch_size=64):
        train_step(model, optimizer, batch)
