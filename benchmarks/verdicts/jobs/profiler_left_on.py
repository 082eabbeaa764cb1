"""torch's profiler records the whole of training."""

from contextlib import nullcontext

import torch
from common import FIXED, timed
from torch_parts import mlp, table, train_step

model = mlp(64, 6)
optimizer = torch.optim.Adam(model.parameters())
profiler = torch.profiler.profile(record_shapes=True, profile_memory=True, with_stack=True)
with timed(), nullcontext() if FIXED else profiler:
    for batch in torch.utils.data.DataLoader(table(32 * 150, 64), batch_size=32):
        train_step(model, optimizer, batch)
