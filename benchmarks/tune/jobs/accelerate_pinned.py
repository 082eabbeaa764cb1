"""An Accelerate loop with accumulation reads slow storage, and was confined to one core."""

import os

import torch
from accelerate import Accelerator
from parts import TWIN, Clock, Remote, mlp, repeats, table

if not TWIN:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
accelerator, model, clock = Accelerator(gradient_accumulation_steps=2, cpu=True), mlp(768, 6), Clock()
loader = torch.utils.data.DataLoader(
    Remote(table(16000, 768), 0.0005), 64, num_workers=4 * TWIN, persistent_workers=TWIN
)
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), fused=TWIN or None), loader)
for _ in range(repeats(1)):
    for rows, labels in loader:
        with accelerator.accumulate(model):
            accelerator.backward(torch.nn.functional.cross_entropy(model(rows), labels))
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            clock.tick()
