"""Lightning saves a checkpoint after every step."""

import torch
from common import FIXED, timed
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning_parts import Classifier, trainer
from torch_parts import table

saver = ModelCheckpoint(".", every_n_train_steps=30 if FIXED else 1)
loader = torch.utils.data.DataLoader(table(32 * 30, 768), batch_size=32)
with timed():
    trainer(enable_checkpointing=True, callbacks=[saver]).fit(Classifier(768, 6), loader)
