"""Trainer fine-tunes a small BERT on short texts that are padded to 192 tokens."""

import torch
from parts import TWIN, repeats, trainer_clock
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


def collate(lengths):
    mask = (torch.arange(max(lengths) if TWIN else 192) < torch.tensor(lengths)[:, None]).long()
    return {"input_ids": torch.randint(1, 2000, mask.shape) * mask, "attention_mask": mask, "labels": mask.sum(1) % 2}


config = BertConfig(vocab_size=2000, hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=512)
options = TrainingArguments("out", max_steps=repeats(250), remove_unused_columns=False, report_to=[], use_cpu=True)
lengths = [12 + number % 30 for number in range(4000)]
Trainer(BertForSequenceClassification(config), options, collate, lengths, callbacks=trainer_clock()).train()
