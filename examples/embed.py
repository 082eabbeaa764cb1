"""Embeds paragraphs of text with all-MiniLM-L6-v2: read -> tokenize -> embed -> write, a thread each.

This is an ordinary script with no stallwatch code in it:

    stallwatch run -- python embed.py --slow tokenizer
"""

from __future__ import annotations

import argparse
import itertools
import os
import pydoc_data.topics
import queue
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnxruntime
import tokenizers

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 4
DELAY_S = 0.15


def model_file(model: str, name: str) -> str:
    if not Path(model).is_dir():
        from huggingface_hub import hf_hub_download

        try:
            return hf_hub_download(model, name)
        except (OSError, ValueError) as error:
            sys.exit(f"{model} is no folder, and the hub did not give it: {str(error).strip().splitlines()[0]}")
    for path in (Path(model, name), Path(model, Path(name).name)):
        if path.exists():
            return str(path)
    sys.exit(f"{model} has no {name}")


def paragraphs(files: list[Path]) -> Iterator[str]:
    """Returns the paragraphs of the given files, or by default of Python's built-in reference manual."""
    texts = (path.read_text(errors="replace") for path in files) if files else pydoc_data.topics.topics.values()
    for text in texts:
        yield from (" ".join(part.split()) for part in text.split("\n\n") if part.strip())


def read(source: Iterator[str], turn: threading.Lock, texts: queue.Queue[Any], slow: bool) -> None:
    while True:
        with turn:
            batch = list(itertools.islice(source, BATCH))
        if not batch:
            return
        if slow:
            time.sleep(DELAY_S)  # This simulates slow remote storage.
        texts.put(batch)


def tokenize(tokenizer: Any, texts: queue.Queue[Any], tokens: queue.Queue[Any], slow: bool) -> None:
    while (batch := texts.get()) is not None:
        if slow:
            sum(number % 7 for number in range(4_000_000))  # This simulates text cleaning in pure Python.
        encodings = tokenizer.encode_batch(batch)
        tokens.put(
            {
                "input_ids": np.array([each.ids for each in encodings], dtype=np.int64),
                "attention_mask": np.array([each.attention_mask for each in encodings], dtype=np.int64),
                "token_type_ids": np.array([each.type_ids for each in encodings], dtype=np.int64),
            }
        )


def embed(session: Any, tokens: queue.Queue[Any], vectors: queue.Queue[Any]) -> None:
    while (inputs := tokens.get()) is not None:
        states = session.run(None, inputs)[0]
        pooled = (states * inputs["attention_mask"][..., None]).sum(axis=1)
        vectors.put((pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32))


def write(vectors: queue.Queue[Any], output: BinaryIO, counts: list[int], slow: bool) -> None:
    while (batch := vectors.get()) is not None:
        if slow:
            time.sleep(DELAY_S)  # This simulates a slow remote database.
        output.write(batch.tobytes())
        counts.append(len(batch))


def load(model: str, threads: int = 0) -> tuple[Any, Any]:
    tokenizer: Any = tokenizers.Tokenizer.from_file(model_file(model, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later have this method.
        tokenizer.truncation = tokenizers.Truncation(max_length=64)
        tokenizer.padding = tokenizers.Padding()
        tokenizer = tokenizer.compile()
    else:
        tokenizer.enable_truncation(max_length=64)
        tokenizer.enable_padding()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    return tokenizer, onnxruntime.InferenceSession(model_file(model, "onnx/model.onnx"), settings)


def run_pipeline(
    source: Iterator[str], tokenizer: Any, session: Any, output: BinaryIO, slow: str | None, **replicas: int
) -> None:
    texts, tokens, vectors = (queue.Queue[Any](maxsize=4) for _ in range(3))
    counts: list[int] = []

    def start(stage: Callable[..., None], *arguments: Any) -> list[threading.Thread]:
        count = replicas.get(stage.__name__, 1)
        threads = [threading.Thread(target=stage, args=arguments, daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        return threads

    stages = [
        (None, start(read, source, threading.Lock(), texts, slow == "reader")),
        (texts, start(tokenize, tokenizer, texts, tokens, slow == "tokenizer")),
        (tokens, start(embed, session, tokens, vectors)),
        (vectors, start(write, vectors, output, counts, slow == "writer")),
    ]
    for channel, threads in stages:
        if channel is not None:
            for _ in threads:
                channel.put(None)
        for thread in threads:
            thread.join()
    print(f"embedded {sum(counts)} paragraphs")


def parse_replicas(text: str) -> tuple[str, int]:
    stage, _, count = text.partition("=")
    if stage not in ("read", "tokenize", "embed", "write") or not count.isdecimal() or int(count) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not read, tokenize, embed or write with a count, as in embed=2")
    return stage, int(count)


def fail_with(failure: threading.ExceptHookArgs) -> None:
    """Exits if a stage fails, because the other stages would wait for it forever."""
    threading.__excepthook__(failure)
    os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds paragraphs of text with all-MiniLM-L6-v2.")
    parser.add_argument("files", nargs="*", type=Path, help="text files; Python's reference manual if none")
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--paragraphs", type=int, help="stop after this many")
    parser.add_argument("--output", type=Path, help="for rows of 384 float32; a temporary file if left out")
    parser.add_argument("--slow", choices=["reader", "tokenizer", "writer"], help="plant a bottleneck")
    parser.add_argument("--model-threads", type=int, default=0, help="for each call; one for each core if left out")
    parser.add_argument(
        "--replicas", type=parse_replicas, action="append", metavar="STAGE=N", help="batches may then change places"
    )
    options = parser.parse_args()
    for path in options.files:
        if not path.is_file():
            parser.error(f"{path} is not a file")

    threading.excepthook = fail_with
    limit = options.paragraphs or (160 if options.slow else None if options.files else 600)
    tokenizer, session = load(options.model, options.model_threads)
    with options.output.open("wb") if options.output else tempfile.TemporaryFile() as output:
        source = itertools.islice(paragraphs(options.files), limit)
        run_pipeline(source, tokenizer, session, output, options.slow, **dict(options.replicas or []))


if __name__ == "__main__":
    main()
