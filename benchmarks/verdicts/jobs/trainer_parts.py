"""A small language model for the transformers jobs."""

from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, TrainingArguments


def llama(width: int = 128, layers: int = 2, **options: Any) -> LlamaForCausalLM:
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": layers, "vocab_size": 500}
    return LlamaForCausalLM(LlamaConfig(num_attention_heads=4, use_cache=False, **sizes, **options))


def text(length: int, padded_to: int = 0) -> dict[str, torch.Tensor]:
    mask = (torch.arange(max(length, padded_to)) < length).long()
    tokens = torch.randint(1, 500, mask.shape) * mask
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.masked_fill(mask == 0, -100)}


def arguments(**options: Any) -> TrainingArguments:
    return TrainingArguments("out", **{"save_strategy": "no", "report_to": [], "use_cpu": True, **options})
