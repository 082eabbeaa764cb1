"""The loop collects garbage after each step, to be safe."""

import gc

import torch
from common import FIXED, timed
from torch_parts import mlp, table, train_step

model = mlp(768, 6)
optimizer = torch.optim.Adam(model.parameters())
with timed():
    for batch in torch.utils.data.DataLoader(table(256 * 16, 768), batch_size=256):
        train_step(model, optimizer, batch)
        if not FIXED:
            gc.collect()
