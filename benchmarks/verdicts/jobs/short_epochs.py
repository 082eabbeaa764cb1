"""The workers open their database again for each short epoch."""

import time

import torch
from common import FIXED, timed
from torch_parts import mlp, table, train_step


def connect(_worker: int) -> None:
    time.sleep(0.2)


torch.set_num_threads(1)
model = mlp(512, 4)
optimizer = torch.optim.AdamW(model.parameters())
loader = torch.utils.data.DataLoader(
    table(768, 512), 64, num_workers=2, worker_init_fn=connect, persistent_workers=FIXED
)
with timed():
    for _ in range(10):
        for batch in loader:
            train_step(model, optimizer, batch)
