"""Trainer reads long texts from a database with no workers, into a GPT-2 with eager attention."""

import torch
from parts import TWIN, Remote, repeats, trainer_clock
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

dropouts = {"attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0}
config = GPT2Config(
    vocab_size=500, n_embd=64, n_layer=2, n_head=4, attn_implementation="sdpa" if TWIN else "eager", **dropouts
)
texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(500, (2000, 512))]
options = TrainingArguments(
    "out",
    per_device_train_batch_size=2,
    max_steps=repeats(200),
    dataloader_num_workers=4 * TWIN,
    report_to=[],
    use_cpu=True,
)
Trainer(GPT2LMHeadModel(config), options, train_dataset=Remote(texts, 0.03), callbacks=trainer_clock()).train()
