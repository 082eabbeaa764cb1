"""Histograms of all the weights go to TensorBoard at every step."""

import torch
from common import FIXED, timed
from torch.utils.tensorboard import SummaryWriter
from torch_parts import mlp, table, train_step


def log_weights(step: int) -> None:
    for name, weights in model.named_parameters():
        writer.add_histogram(name, weights, step)


model = mlp(384, 4)
optimizer = torch.optim.Adam(model.parameters())
with SummaryWriter("logs") as writer, timed():
    for step, batch in enumerate(torch.utils.data.DataLoader(table(256 * 50, 384), batch_size=256)):
        train_step(model, optimizer, batch)
        if step % (100 if FIXED else 1) == 0:
            log_weights(step)
