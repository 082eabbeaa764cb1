"""Lightning's `detect_anomaly` was left on."""

import torch
from common import FIXED, timed
from lightning_parts import Classifier, trainer
from torch_parts import table

loader = torch.utils.data.DataLoader(table(32 * 70, 128), batch_size=32)
with timed():
    trainer(detect_anomaly=not FIXED).fit(Classifier(128, 8), loader)
