"""Fine-tunes distilgpt2 on Python's own manual with Hugging Face's Trainer.

This is an ordinary script with no stallwatch code in it:

    stallwatch run -- python finetune_gpt2.py --save-steps 2
"""

from __future__ import annotations

import argparse
import pydoc_data.topics
import tempfile
import time
from typing import Any

import torch
import transformers

MODEL = "distilbert/distilgpt2"
TOKENS = 32


class Paragraphs(torch.utils.data.Dataset[dict[str, list[int]]]):
    def __init__(self, texts: list[str], tokenizer: Any, slow: bool) -> None:
        self.texts = texts
        self.tokenizer = tokenizer
        self.slow = slow

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> dict[str, list[int]]:
        if self.slow:
            time.sleep(0.25)  # This simulates reading the text from a database.
        ids = self.tokenizer(self.texts[index], truncation=True, max_length=TOKENS)["input_ids"]
        return {"input_ids": ids, "labels": ids}


def make_trainer(options: argparse.Namespace, output: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    paragraphs = (" ".join(each.split()) for topic in pydoc_data.topics.topics.values() for each in topic.split("\n\n"))
    texts = [text for text in paragraphs if len(text.split()) > TOKENS]
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    arguments = transformers.TrainingArguments(
        output,
        max_steps=options.steps,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=8,
        eval_strategy="steps",
        eval_steps=options.eval_steps,
        save_steps=options.save_steps,
        save_total_limit=1,
        logging_steps=10,
        dataloader_num_workers=options.workers,
        dataloader_pin_memory=torch.cuda.is_available(),
        report_to=[],
    )
    training = Paragraphs(texts[32:], tokenizer, options.slow == "reader")
    return transformers.Trainer(
        model, arguments, train_dataset=training, eval_dataset=Paragraphs(texts[:32], tokenizer, False)
    )


def parse(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--eval-steps", type=int, default=15)
    parser.add_argument("--save-steps", type=int, default=30)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--slow", choices=["reader"], help="plant a fault")
    return parser.parse_args(words)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_trainer(parse(), scratch).train()
