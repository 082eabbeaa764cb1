"""Generates answers to 16 prompts, and prints its own counts and clock: python generating_job.py MODEL BATCH [WORD...]

With the word `nocache` it turns the KV cache off.
"""

import json
import statistics
import sys
import time
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

PROMPTS = [
    f"Write a short story about {count} ships that sailed to a distant island, and what they found"
    for count in range(10, 26)
]
NEW_TOKENS = 24


class Clock:
    """A streamer that notes when the first token of each request arrives. Its first call has the prompt."""

    def __init__(self) -> None:
        self.calls = 0
        self.began = time.perf_counter()
        self.first_ms = 0.0

    def put(self, _tokens: Any) -> None:
        self.calls += 1
        if self.calls == 2:
            self.first_ms = 1000 * (time.perf_counter() - self.began)

    def end(self) -> None:
        """There is nothing to flush."""


name, batch, *words = sys.argv[1:]
is_seq2seq = AutoConfig.from_pretrained(name).is_encoder_decoder
model: Any = (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(name, dtype=torch.float32)
tokenizer: Any = AutoTokenizer.from_pretrained(name, padding_side="right" if is_seq2seq else "left")
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
options = {"do_sample": False, "use_cache": "nocache" not in words, "pad_token_id": tokenizer.pad_token_id}
warm_up = tokenizer(PROMPTS[:1], return_tensors="pt")
model.generate(**warm_up, max_new_tokens=2, min_new_tokens=2, **options)
prompt_tokens, first_ms, began = int(warm_up.attention_mask.sum()), [], time.perf_counter()
for at in range(0, len(PROMPTS), int(batch)):
    inputs = tokenizer(PROMPTS[at : at + int(batch)], padding=True, return_tensors="pt")
    clock = Clock()
    model.generate(**inputs, max_new_tokens=NEW_TOKENS, min_new_tokens=NEW_TOKENS, streamer=clock, **options)
    prompt_tokens += int(inputs.attention_mask.sum())
    first_ms.append(clock.first_ms)
tokens = NEW_TOKENS * len(PROMPTS)
own = {"per_s": tokens / (time.perf_counter() - began), "ttft_p50_ms": statistics.median(first_ms)}
print(json.dumps({**own, "prompt_tokens": prompt_tokens, "generated_tokens": tokens + 2}))
