"""Trains a well-known model on random data, with options: models.py MODEL SECONDS VARIANT...

A variant is a list of options with commas between, or `plain`. Each is trained for that long, and the program prints
its milliseconds for each step and sample as JSON. It knows nothing of stallwatch.
"""

from __future__ import annotations

import gc
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

OPTIONS = {"plain", "bf16", "tf32", "fused", "double", "item", "pageable", "pinned", "graph", "eager", "empty_cache"}
# Each has its batch size, and the side of an image or the length of a text.
IMAGE_MODELS = {"resnet18": (128, 32), "resnet34": (96, 224), "swin_t": (64, 224), "densenet121": (32, 224)}
TEXT_MODELS = {"distilbert": (16, 128), "qwen2": (8, 512), "gpt2": (8, 512)}

Loss = Callable[[torch.Tensor], torch.Tensor]


def build(name: str, options: set[str]) -> tuple[torch.nn.Module, torch.Tensor, Loss]:
    size, length = {**IMAGE_MODELS, **TEXT_MODELS}[name]
    size *= 2 if "double" in options else 1
    if name in IMAGE_MODELS:
        import torchvision

        model, classes = torchvision.models.get_model(name), torch.randint(1000, (size,))
        images = torch.randn(size, 3, length, length)
        return model, images, lambda batch: torch.nn.functional.cross_entropy(model(batch), classes)

    import transformers

    sizes = {"hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": 10, "vocab_size": 32000}
    sizes |= {"num_attention_heads": 12, "num_key_value_heads": 4}
    config = transformers.AutoConfig.for_model(name, use_cache=False, **(sizes if name == "qwen2" else {}))
    kind: Any = transformers.AutoModelForMaskedLM if name == "distilbert" else transformers.AutoModelForCausalLM
    model = kind.from_config(config, attn_implementation="eager" if "eager" in options else "sdpa")
    return model, torch.randint(30000, (size, length)), lambda batch: model(input_ids=batch, labels=batch).loss


def make_step(name: str, options: set[str]) -> tuple[Callable[[], torch.Tensor], int]:
    torch.manual_seed(0)
    if "tf32" in options or len(sys.argv) > 4:  # With one variant, the setting is left to whoever runs it.
        torch.set_float32_matmul_precision("high" if "tf32" in options else "highest")
    with torch.device("cuda"):
        model, batch, loss_of = build(name, options)
    model.train()
    source = batch.cpu().pin_memory() if "pinned" in options else batch.cpu() if "pageable" in options else None
    fused = True if "fused" in options else None
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=fused, capturable="graph" in options)

    def step() -> torch.Tensor:
        if source is not None:
            batch.copy_(source, non_blocking="pinned" in options)
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled="bf16" in options or torch.is_autocast_enabled()):
            loss = loss_of(batch)
        loss.backward()
        if "item" in options:
            loss.item()
        optimizer.step()
        if "empty_cache" in options:
            torch.cuda.empty_cache()
        return loss.detach()

    return capture(step) if "graph" in options else step, len(batch)


def capture(step: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        loss = step()

    def replay(_keeps_the_model_alive: object = step) -> torch.Tensor:
        graph.replay()
        return loss

    return replay


def time_steps(step: Callable[[], torch.Tensor], count: int) -> float:
    """Returns the seconds for each, with the GPU idle at both ends."""
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / count


def train(name: str, options: set[str], seconds: float) -> dict[str, float]:
    if not options <= OPTIONS:
        raise SystemExit(f"unknown options {options - OPTIONS}")
    step, batch_size = make_step(name, options)
    time_steps(step, 3)
    step_s = time_steps(step, max(round(seconds / time_steps(step, 2)), 5))
    return {"step_ms": 1000 * step_s, "sample_ms": 1000 * step_s / batch_size}


if __name__ == "__main__":
    results = {}
    for variant in sys.argv[3:]:
        results[variant] = train(sys.argv[1], set(variant.split(",")), float(sys.argv[2]))
        gc.collect()
        torch.cuda.empty_cache()
    print(json.dumps(results))
