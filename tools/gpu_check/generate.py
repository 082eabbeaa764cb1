"""Generates from padded prompts in batches of argv[1], with answers that end early, and prints its own counts."""

import json
import sys
import time
from typing import Any

import torch
import transformers

torch.manual_seed(0)
config = transformers.GPT2Config(n_layer=12, n_embd=768, n_head=12, vocab_size=100, bos_token_id=1, eos_token_id=2)
model: Any = transformers.GPT2LMHeadModel(config).eval().cuda()  # type: ignore[no-untyped-call]
prompts = torch.randint(3, 100, (32, 20), device="cuda")
masks = (torch.arange(20, device="cuda") >= torch.arange(32, device="cuda")[:, None] % 8).long()
options = {"do_sample": True, "pad_token_id": 0}
model.generate(prompts[:1], attention_mask=masks[:1], max_new_tokens=2, min_new_tokens=2, **options)
batches, began = (
    list(zip(prompts.split(int(sys.argv[1])), masks.split(int(sys.argv[1])), strict=True)),
    time.perf_counter(),
)
answers = [model.generate(ids, attention_mask=mask, max_new_tokens=32, **options) for ids, mask in batches]
took_s = time.perf_counter() - began
tokens = sum(row.index(2) + 1 if 2 in row else len(row) for each in answers for row in each[:, 20:].tolist())
print(json.dumps({"prompt_tokens": int(masks.sum()) + 20, "generated_tokens": tokens + 2, "per_s": tokens / took_s}))
