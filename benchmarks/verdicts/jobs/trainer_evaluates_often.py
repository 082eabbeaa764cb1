"""Trainer evaluates after every second step."""

from common import FIXED, timed
from trainer_parts import arguments, llama, text
from transformers import Trainer

options = arguments(max_steps=24, eval_strategy="steps", eval_steps=24 if FIXED else 2)
texts = [text(64) for _ in range(320)]
trainer = Trainer(llama(), options, train_dataset=texts, eval_dataset=texts[:128])
with timed():
    trainer.train()
