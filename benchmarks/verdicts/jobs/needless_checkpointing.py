"""Each block is checkpointed, though the model is tiny."""

import torch
from common import FIXED, timed
from torch.utils.checkpoint import checkpoint
from torch_parts import mlp, table

torch.set_num_threads(1)
*blocks, head = model = mlp(96, 24)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
with timed():
    for rows, labels in torch.utils.data.DataLoader(table(32 * 150, 96), batch_size=32):
        hidden = rows
        for block in blocks:
            hidden = block(hidden) if FIXED else checkpoint(block, hidden, use_reentrant=False)
        torch.nn.functional.cross_entropy(head(hidden), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
