"""A small network on spectra that its loader computes, over several epochs."""

from __future__ import annotations

import argparse

import numpy as np
import torch


class Spectra(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
    def __len__(self) -> int:
        return 1280

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        wave = np.sin(np.arange(32_768) * (index % 4 + 1) / 50) + np.random.default_rng(index).normal(size=32_768)
        return torch.from_numpy(np.abs(np.fft.rfft(wave))[:512].astype(np.float32) / 1000), index % 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--passes", type=int, default=2, help="over each batch")
    options = parser.parse_args()
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(512, 1536), torch.nn.ReLU(), torch.nn.Linear(1536, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(Spectra(), 32, shuffle=True, num_workers=options.workers)
    for _ in range(4):
        for spectra, labels in loader:
            optimizer.zero_grad()
            for _ in range(options.passes):
                torch.nn.functional.cross_entropy(model(spectra), labels).backward()
            optimizer.step()


if __name__ == "__main__":
    main()
