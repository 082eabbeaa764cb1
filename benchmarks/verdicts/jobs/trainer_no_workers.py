"""Trainer fetches documents in its own thread, as it does by default."""

import time

import torch
from common import FIXED, timed
from trainer_parts import arguments, llama, text
from transformers import Trainer


class Documents(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 400

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        time.sleep(0.006)
        return text(64)


trainer = Trainer(
    llama(), arguments(num_train_epochs=1, dataloader_num_workers=4 if FIXED else 0), train_dataset=Documents()
)
with timed():
    trainer.train()
