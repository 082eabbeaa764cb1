"""Batch inference pads short texts to the model's longest length."""

import torch
from common import FIXED, timed
from trainer_parts import llama, text

model = llama(256).model.eval()
texts = [text(20 + number % 12, 32 if FIXED else 192) for number in range(320)]
with timed(), torch.no_grad():
    for batch in torch.utils.data.DataLoader(texts, batch_size=16):
        model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).last_hidden_state.mean(1)
