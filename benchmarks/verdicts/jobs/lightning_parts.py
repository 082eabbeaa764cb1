"""A classifier and a trainer for the Lightning jobs."""

from typing import Any

import lightning
import torch
from torch_parts import mlp


class Classifier(lightning.LightningModule):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = mlp(width, depth)

    def training_step(self, batch: Any, _index: int) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


def trainer(**options: Any) -> lightning.Trainer:
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(max_epochs=1, **{**quiet, **options})
