"""Anomaly detection and a collection in each step were left from a hunt for a bug. There is no DataLoader."""

import gc

import torch
from parts import TWIN, Clock, mlp, repeats, table, train_step
from tqdm import trange

torch.autograd.set_detect_anomaly(not TWIN)
rows, model, clock = table(4096, 256), mlp(256, 8), Clock()
optimizer = torch.optim.AdamW(model.parameters(), fused=TWIN or None)
for _ in trange(repeats(160), disable=None):
    train_step(model, optimizer, rows[torch.randint(4096, (256,))])
    if not TWIN:
        gc.collect()
    clock.tick()
