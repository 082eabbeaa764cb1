"""Long sequences go through the eager attention code."""

import torch
from common import FIXED, timed
from trainer_parts import llama, text

model = llama(64, attn_implementation="sdpa" if FIXED else "eager")
optimizer = torch.optim.AdamW(model.parameters())
with timed():
    for batch in torch.utils.data.DataLoader([text(1024) for _ in range(20)], batch_size=2):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
