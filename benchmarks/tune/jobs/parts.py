"""What the jobs share. Each has some waste, which `--twin` removes by hand, and times its own steps."""

import io
import os
import sys
import time

import torch
from torch import nn

TWIN = "--twin" in sys.argv
WARM_STEPS = 8


class Clock:
    """With TIMED_S in the environment, it prints the steady rate after that long and ends the job."""

    def __init__(self, whole: int = 1) -> None:
        self.steps, self.began, self.whole = 0, 0.0, whole

    def tick(self) -> None:
        self.steps += 1
        timed = self.steps - WARM_STEPS
        if timed == 0:
            self.began = time.perf_counter()
        if "TIMED_S" not in os.environ or timed <= 0 or timed % self.whole:
            return
        taken = torch.tensor(time.perf_counter() - self.began)
        if torch.distributed.is_initialized():
            torch.distributed.broadcast(taken, 0)
        if taken > float(os.environ["TIMED_S"]):
            print(f"steps a second: {timed / taken.item():.4f}", flush=True)
            sys.exit(0)


def trainer_clock():
    from transformers import TrainerCallback

    class Ticking(TrainerCallback):
        clock = Clock()

        def on_step_end(self, *_args, **_keywords):
            self.clock.tick()

    return [Ticking()]


def lightning_trainer(whole: int = 1, **options):
    import lightning

    class Ticking(lightning.Callback):
        clock = Clock(whole)

        def on_train_batch_end(self, *_args):
            self.clock.tick()

    return lightning.Trainer(
        callbacks=[Ticking()], enable_progress_bar=False, enable_checkpointing=False, logger=False, **options
    )


def mlp(width: int, depth: int) -> nn.Module:
    blocks = [nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.GELU()) for _ in range(depth)]
    return nn.Sequential(*blocks, nn.Linear(width, 10))


class Remote(torch.utils.data.Dataset):
    """Rows in object storage, which takes a while to answer."""

    def __init__(self, rows, latency_s: float) -> None:
        self.rows, self.latency_s = rows, latency_s

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int):
        time.sleep(self.latency_s)
        return self.rows[index]


class Photos(torch.utils.data.Dataset):
    def __init__(self, count: int, side: int) -> None:
        from PIL import Image
        from torchvision import transforms

        encoded = io.BytesIO()
        Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 50).convert("RGB").save(encoded, "JPEG")
        self.count, self.encoded, self.open = count, encoded.getvalue(), Image.open
        self.augment = transforms.Compose([transforms.RandomResizedCrop(side), transforms.ToTensor()])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int):
        return self.augment(self.open(io.BytesIO(self.encoded))), index % 10


def table(rows: int, width: int) -> torch.utils.data.TensorDataset:
    return torch.utils.data.TensorDataset(torch.randn(rows, width), torch.randint(10, (rows,)))


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, batch) -> None:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(batch[0]), batch[1]).backward()
    optimizer.step()


def repeats(count: int) -> int:
    """A timed run must not end before its time is up, however fast it is."""
    return 100 * count if "TIMED_S" in os.environ else count
