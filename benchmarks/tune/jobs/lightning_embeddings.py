"""Lightning trains a recommender whose large embedding tables make the optimizer the costliest part."""

import lightning
import torch
from parts import TWIN, lightning_trainer, repeats
from torch import nn


class Recommender(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(60000, 64), nn.Embedding(60000, 64)

    def forward(self, pairs):
        return (self.users(pairs[:, 0]) * self.items(pairs[:, 1])).sum(1)

    def training_step(self, batch, _index):
        return (self(batch[0]) - 1).square().mean()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), fused=TWIN or None)


pairs = torch.utils.data.TensorDataset(torch.randint(60000, (40000, 2)))
lightning_trainer(max_epochs=repeats(3)).fit(Recommender(), torch.utils.data.DataLoader(pairs, 256))
