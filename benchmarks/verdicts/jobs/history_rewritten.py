"""The whole history of metrics is written again at every step."""

import json
from pathlib import Path

import torch
from common import FIXED, timed
from torch_parts import mlp, table, train_step


def save_history() -> None:
    with Path("history.json").open("a" if FIXED else "w") as file:
        json.dump(history[-1] if FIXED else history, file)


model = mlp(256, 3)
optimizer = torch.optim.Adam(model.parameters())
history = []
with timed():
    for step, batch in enumerate(torch.utils.data.DataLoader(table(64 * 260, 256), batch_size=64)):
        loss = train_step(model, optimizer, batch).item()
        history.append({"step": step, "loss": loss, "by_class": [loss / (n + 1) for n in range(20)]})
        save_history()
