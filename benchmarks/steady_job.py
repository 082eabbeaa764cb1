"""Trains at 10 steps a second for that many steps, with two workers, clipping and a schedule."""

from __future__ import annotations

import json
import sys
import time
from pathlib import Path

import torch


class Rows(torch.utils.data.Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return 1 << 20

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(0.02)
        return torch.randn(16)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


def main(steps: int) -> None:
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step, batch in enumerate(torch.utils.data.DataLoader(Rows(), 4, num_workers=2), 1):
        loss = model(batch).square().mean()
        time.sleep(0.04)
        loss.backward()
        time.sleep(0.055)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % (steps // 4) == 0:
            print(json.dumps({"step": step, "time": time.monotonic(), "job_mib": resident_mib()}), flush=True)
        if step == steps:
            return


main(int(sys.argv[1]))
