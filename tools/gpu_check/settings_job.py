"""Trains a small network on a GPU, and prints its losses and what torch's state shows of stallwatch's settings."""

from __future__ import annotations

import json
from typing import Any

import safetensors.torch
import torch

torch.manual_seed(0)
layers = [torch.nn.Conv2d(3, 32, 3), torch.nn.BatchNorm2d(32), torch.nn.ReLU(), torch.nn.Conv2d(32, 32, 3)]
model = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(32 * 28 * 28, 10)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
rows = torch.utils.data.TensorDataset(torch.randn(320, 3, 32, 32), torch.randint(10, (320,)))
seen: dict[str, Any] = {}
losses = []
for images, labels in torch.utils.data.DataLoader(rows, 32):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
    loss.backward()
    optimizer.step()
    losses.append(loss.detach())
    torch.empty(1 << 28, device="cuda")
    torch.cuda.empty_cache()
    seen = {
        "pin_memory": images.is_pinned(),
        "cudnn_benchmark": torch.backends.cudnn.benchmark,
        "precision": torch.backends.cuda.matmul.allow_tf32,
        "empty_cache": torch.cuda.memory_reserved() > 1 << 30,
        "optimizer": all(each["step"].is_cuda for each in optimizer.state.values()),
    }
safetensors.torch.save_file(model.state_dict(), "model.safetensors")
saves_plainly = all(each["step"].is_cpu for each in optimizer.state_dict()["state"].values())
print(json.dumps({"losses": torch.stack(losses).tolist(), "seen": seen, "saves_plainly": saves_plainly}))
