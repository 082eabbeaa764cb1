"""A line that was copied from a multi-process script leaves torch one thread."""

import torch
from common import FIXED, timed
from torch_parts import mlp, table, train_step

if not FIXED:
    torch.set_num_threads(1)
model = mlp(1024, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = torch.utils.data.DataLoader(table(512 * 24, 1024), batch_size=512)
with timed():
    for batch in loader:
        train_step(model, optimizer, batch)
