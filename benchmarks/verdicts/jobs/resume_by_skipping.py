"""A resumed loop loads the batches that it has already trained on, and drops them."""

import torch
from common import FIXED, timed
from torch_parts import Bucket, mlp, train_step

DONE = 500
rows = Bucket(8 * (DONE + 40), 768, 0.0005)
model = mlp(768, 6)
optimizer = torch.optim.Adam(model.parameters())
first = DONE if FIXED else 0
loader = torch.utils.data.DataLoader(rows, batch_size=8, sampler=range(8 * first, len(rows)))
with timed():
    for step, batch in enumerate(loader, first):
        if step >= DONE:
            train_step(model, optimizer, batch)
