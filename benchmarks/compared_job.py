"""Compute-bound training that is steady for argv[2] seconds, with argv[1] passes over the model in each step."""

import sys
import time

import torch

passes, seconds = int(sys.argv[1]), float(sys.argv[2])
model = torch.nn.Sequential(*(layer for _ in range(3) for layer in (torch.nn.Linear(512, 512), torch.nn.GELU())))
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(50 * 256, 512)), batch_size=256)
deadline = time.monotonic() + seconds
while time.monotonic() < deadline:
    for (batch,) in loader:
        optimizer.zero_grad()
        sum(model(batch).square().mean() for _ in range(passes)).backward()  # type: ignore[union-attr]
        optimizer.step()
        if time.monotonic() > deadline:
            break
    else:
        with torch.no_grad():
            for _ in range(6 * passes):
                model(batch)
