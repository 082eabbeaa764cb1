"""Models and data for the PyTorch jobs."""

import time
from typing import Any

import torch
from torch import nn


def mlp(width: int, depth: int) -> nn.Module:
    blocks = [nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.GELU()) for _ in range(depth)]
    return nn.Sequential(*blocks, nn.Linear(width, 10))


def convnet(channels: int) -> nn.Module:
    layers = [nn.Conv2d(3, channels, 3, 2), nn.ReLU(), nn.Conv2d(channels, channels, 3), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def table(rows: int, width: int) -> torch.utils.data.TensorDataset:
    return torch.utils.data.TensorDataset(torch.randn(rows, width), torch.randint(10, (rows,)))


class Bucket(torch.utils.data.Dataset):
    """Rows in object storage, which takes a while to answer."""

    def __init__(self, rows: int, width: int, latency_s: float) -> None:
        self.rows, self.latency_s = table(rows, width), latency_s

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        time.sleep(self.latency_s)
        return self.rows[index]


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, batch: Any) -> torch.Tensor:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(batch[0]), batch[1])
    loss.backward()
    optimizer.step()
    return loss
