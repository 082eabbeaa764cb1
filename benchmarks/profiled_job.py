"""Trains a real model for a few steps: profiled_job.py MODEL. It prints what it knows of them itself, as JSON."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode, conv_flop_count

SMALL = {"vocab_size": 2000, "use_cache": False}
CONFIGS: dict[str, dict[str, Any]] = {
    "gpt2": {**SMALL, "n_layer": 3, "n_embd": 192, "n_head": 3, "attn_pdrop": 0.0},
    "bert": {**SMALL, "num_hidden_layers": 3, "hidden_size": 192, "intermediate_size": 768},
    "llama": {
        **SMALL,
        "num_hidden_layers": 3,
        "hidden_size": 256,
        "intermediate_size": 688,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
    },
    "t5": {**SMALL, "num_layers": 2, "d_model": 128, "d_ff": 512, "decoder_start_token_id": 0},
}
# These are the seconds that the model `planted` spins in each call of these modules, which do almost nothing else.
DELAYS = {"transformer.drop": 0.03, "transformer.h.*.mlp.dropout": 0.015, "transformer.h.*.attn.resid_dropout": 0.004}


def spin(seconds: float) -> None:
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def build(name: str) -> tuple[torch.nn.Module, Callable[[], torch.Tensor]]:
    model: Any
    if name == "lstm":
        model, steps = torch.nn.LSTM(64, 128, 2, bidirectional=True), torch.randn(20, 8, 64, requires_grad=True)
        return model, lambda: model(steps)[0].square().mean()
    if name == "decoder":
        layers = [torch.nn.ConvTranspose2d(64 >> at, 32 >> at, 4, 2, 1) for at in range(3)]
        model, codes = torch.nn.Sequential(*layers, torch.nn.Conv2d(8, 3, 3, dilation=2)), torch.randn(4, 64, 8, 8)
        return model, lambda: model(codes).square().mean()
    if name not in (*CONFIGS, "planted"):
        import torchvision

        model, images = torchvision.models.get_model(name), torch.randn(2, 3, *[224 if "vit" in name else 64] * 2)
        return model, lambda: model(images).square().mean()

    import transformers

    kinds: dict[str, Any] = {"bert": transformers.AutoModelForMaskedLM, "t5": transformers.AutoModelForSeq2SeqLM}
    family = "gpt2" if name == "planted" else name
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family])
    model, ids = kinds.get(name, transformers.AutoModelForCausalLM).from_config(config), torch.randint(2000, (2, 128))
    for path, module in model.named_modules() if name == "planted" else ():
        if delay := DELAYS.get(".".join("*" if part.isdecimal() else part for part in path.split("."))):
            module.p = 0.0
            module.register_forward_hook(lambda *_, delay=delay: spin(delay))
    return model, lambda: model(input_ids=ids, labels=ids).loss


def count_flops(loss: Callable[[], torch.Tensor]) -> int:
    """Counts with torch's own counter, on attention and LSTMs that are broken down into matrix products."""

    def convolution_backward(output: Any, image: Any, weight: Any, *rest: Any, **_: Any) -> int:
        """torch's own formula leaves out the groups for the weight's gradient."""
        return int(conv_flop_count(image, weight, output, rest[4]) * sum(rest[7][:2]))

    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.aten.convolution_backward: convolution_backward})
    with counter, sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False):
        loss().backward()
    return int(counter.get_total_flops())


if __name__ == "__main__":
    trained, compute_loss = build(sys.argv[1])
    optimizer, times = torch.optim.AdamW(trained.parameters(), lr=1e-5), []
    for _ in range(60 if sys.argv[1] == "planted" else 30):
        began = time.perf_counter()
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
        times.append(time.perf_counter() - began)
    planted = {path: delay * (3 if "*" in path else 1) for path, delay in DELAYS.items()}
    print(json.dumps({"step_s": times[2:], "flops": count_flops(compute_loss), "planted_s": planted}))
