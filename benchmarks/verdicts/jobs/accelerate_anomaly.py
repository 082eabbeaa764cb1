"""An Accelerate loop still runs each step inside `detect_anomaly`."""

from contextlib import nullcontext

import torch
from accelerate import Accelerator
from common import FIXED, timed
from torch_parts import mlp, table

accelerator = Accelerator(cpu=True)
model = mlp(256, 8)
loader = torch.utils.data.DataLoader(table(32 * 100, 256), batch_size=32)
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01), loader)
with timed():
    for rows, labels in loader:
        with nullcontext() if FIXED else torch.autograd.detect_anomaly():
            accelerator.backward(torch.nn.functional.cross_entropy(model(rows), labels))
        optimizer.step()
        optimizer.zero_grad()
