"""Lightning decodes JPEGs in the training loop, with anomaly detection on."""

import lightning
import torch
from parts import TWIN, Photos, lightning_trainer, repeats
from torch import nn


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        blocks = [layer for _ in range(3) for layer in (nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU())]
        self.body = nn.Sequential(nn.Conv2d(3, 16, 3, 2), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Linear(16, 10)

    def training_step(self, batch, _index):
        return nn.functional.cross_entropy(self.head(self.body(batch[0])), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), fused=TWIN or None)


if TWIN:
    torch.set_num_threads(1)
loader = torch.utils.data.DataLoader(Photos(repeats(7000), 48), 16, num_workers=2 * TWIN)
lightning_trainer(max_epochs=1, detect_anomaly=not TWIN).fit(Classifier(), loader)
