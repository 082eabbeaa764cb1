"""One worker reads every row from object storage."""

import torch
from common import FIXED, timed
from lightning_parts import Classifier, trainer
from torch_parts import Bucket

torch.set_num_threads(1)
loader = torch.utils.data.DataLoader(Bucket(640, 512, 0.005), batch_size=8, num_workers=6 if FIXED else 1)
with timed():
    trainer().fit(Classifier(512, 6), loader)
