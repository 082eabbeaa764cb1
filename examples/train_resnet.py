"""Trains resnet18 on JPEG files that its loader decodes and augments.

This is an ordinary script with no stallwatch code in it. It also runs under torchrun:

    stallwatch run -- python train_resnet.py --slow augment --workers 0
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from torchvision.models import resnet18

SIDE = 64
RANK = int(os.environ.get("RANK", "0"))


def draw_pictures(folder: Path, count: int) -> None:
    """Generates noisy images of stripes, with one class for each of four angles."""
    chance = np.random.default_rng(0)
    rows, columns = np.mgrid[:192, :192]
    for number in range(count):
        angle = number % 4 * np.pi / 4
        stripes = np.sin((rows * np.cos(angle) + columns * np.sin(angle)) / chance.uniform(3, 6))
        pixels = 128 + 80 * stripes[..., None] + chance.normal(0, 20, (192, 192, 3))
        (folder / f"lean{number % 4}").mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"lean{number % 4}" / f"{number}.jpg")


def augment(picture: Image.Image, heavily: bool) -> Image.Image:
    if heavily:
        picture = picture.filter(ImageFilter.MedianFilter(7))
    left, top = torch.randint(0, max(min(picture.size) // 4, 1), (2,)).tolist()
    return picture.resize((SIDE, SIDE), box=(left, top, picture.width, picture.height))


class Pictures(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, folder: Path, slow: str | None) -> None:
        self.paths = sorted(path for path in folder.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
        self.classes = sorted({path.parent.name for path in self.paths})
        self.slow = slow

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        if self.slow == "storage" or (self.slow == "one-rank" and RANK == 1):
            time.sleep(0.04)  # This simulates a slow network file system.
        picture = augment(Image.open(self.paths[index]).convert("RGB"), self.slow == "augment")
        pixels = torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255
        return pixels, self.classes.index(self.paths[index].parent.name)


def open_index(_worker: int) -> None:
    time.sleep(1.5)  # This simulates each worker loading a large index.


def train(options: argparse.Namespace, pictures: Pictures, output: Path) -> None:
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0"))) if torch.cuda.is_available() else "cpu"
    model: Any = resnet18(num_classes=len(pictures.classes)).to(device)
    sampler: Any = None
    if "WORLD_SIZE" in os.environ:
        torch.distributed.init_process_group()
        model, sampler = DistributedDataParallel(model), DistributedSampler(pictures)
    loader = DataLoader(
        pictures,
        options.batch_size,
        shuffle=sampler is None,
        sampler=sampler,
        num_workers=options.workers,
        persistent_workers=options.persistent_workers,
        worker_init_fn=open_index if options.slow == "worker-start" else None,
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs * len(loader))
    for epoch in range(options.epochs):
        if sampler:
            sampler.set_epoch(epoch)
        for pixels, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(pixels.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            if RANK == 0 and options.save_every and schedule.last_epoch % options.save_every == 0:
                torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, output / "last.pt")
        if RANK == 0:
            print(f"epoch {epoch + 1}: loss {loss.item():.4f}", flush=True)
    if sampler:
        torch.distributed.destroy_process_group()


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, help="with one folder of pictures for each class")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--persistent-workers", action="store_true")
    parser.add_argument("--save-every", type=int, metavar="STEPS")
    parser.add_argument("--slow", choices=["augment", "storage", "worker-start", "one-rank"], help="plant a fault")
    options = parser.parse_args(words)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        if options.folder is None:
            draw_pictures(Path(scratch), 128)
        pictures = Pictures(options.folder or Path(scratch), options.slow)
        if not pictures.paths:
            parser.error(f"{options.folder} holds no folders of pictures")
        train(options, pictures, Path(scratch))


if __name__ == "__main__":
    main()
