"""Embeds paragraphs of text with all-MiniLM-L6-v2: read -> tokenize -> embed -> write, a thread each.

An ordinary script, with nothing of stallwatch in it:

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
from collections.abc import Iterator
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
    """Those of the files, or else of Python's reference manual, which every install has."""
    texts = (path.read_text(errors="replace") for path in files) if files else pydoc_data.topics.topics.values()
    for text in texts:
        yield from (" ".join(part.split()) for part in text.split("\n\n") if part.strip())


def read(source: Iterator[str], texts: queue.Queue[Any], slow: bool) -> None:
    while batch := list(itertools.islice(source, BATCH)):
        if slow:
            time.sleep(DELAY_S)  # as if from a far store
        texts.put(batch)
    texts.put(None)


def tokenize(tokenizer: Any, texts: queue.Queue[Any], tokens: queue.Queue[Any], slow: bool) -> None:
    while (batch := texts.get()) is not None:
        if slow:
            sum(number % 7 for number in range(4_000_000))  # as if cleaning the text in pure Python
        encodings = tokenizer.encode_batch(batch)
        tokens.put(
            {
                "input_ids": np.array([each.ids for each in encodings], dtype=np.int64),
                "attention_mask": np.array([each.attention_mask for each in encodings], dtype=np.int64),
                "token_type_ids": np.array([each.type_ids for each in encodings], dtype=np.int64),
            }
        )
    tokens.put(None)


def embed(session: Any, tokens: queue.Queue[Any], vectors: queue.Queue[Any]) -> None:
    while (inputs := tokens.get()) is not None:
        states = session.run(None, inputs)[0]
        pooled = (states * inputs["attention_mask"][..., None]).sum(axis=1)
        vectors.put((pooled / np.linalg.norm(pooled, axis=1, keepdims=True)).astype(np.float32))
    vectors.put(None)


def write(vectors: queue.Queue[Any], output: BinaryIO, slow: bool) -> None:
    count = 0
    while (batch := vectors.get()) is not None:
        if slow:
            time.sleep(DELAY_S)  # as if to a far database
        output.write(batch.tobytes())
        count += len(batch)
    print(f"embedded {count} paragraphs")


def load(model: str) -> tuple[Any, Any]:
    tokenizer: Any = tokenizers.Tokenizer.from_file(model_file(model, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # from 1.0, which transformers does not take yet
        tokenizer.truncation = tokenizers.Truncation(max_length=64)
        tokenizer.padding = tokenizers.Padding()
        tokenizer = tokenizer.compile()
    else:
        tokenizer.enable_truncation(max_length=64)
        tokenizer.enable_padding()
    return tokenizer, onnxruntime.InferenceSession(model_file(model, "onnx/model.onnx"))


def run_pipeline(source: Iterator[str], tokenizer: Any, session: Any, output: BinaryIO, slow: str | None) -> None:
    texts, tokens, vectors = (queue.Queue[Any](maxsize=4) for _ in range(3))
    threads = [
        threading.Thread(target=read, args=(source, texts, slow == "reader"), daemon=True),
        threading.Thread(target=tokenize, args=(tokenizer, texts, tokens, slow == "tokenizer"), daemon=True),
        threading.Thread(target=embed, args=(session, tokens, vectors), daemon=True),
        threading.Thread(target=write, args=(vectors, output, slow == "writer"), daemon=True),
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def fail_with(failure: threading.ExceptHookArgs) -> None:
    """The other stages would wait for a failed one for ever."""
    threading.__excepthook__(failure)
    os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds paragraphs of text with all-MiniLM-L6-v2.")
    parser.add_argument("files", nargs="*", type=Path, help="text files; Python's reference manual if none")
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--paragraphs", type=int, help="stop after this many")
    parser.add_argument("--output", type=Path, help="for rows of 384 float32; a temporary file if left out")
    parser.add_argument("--slow", choices=["reader", "tokenizer", "writer"], help="plant a bottleneck")
    options = parser.parse_args()
    for path in options.files:
        if not path.is_file():
            parser.error(f"{path} is not a file")

    threading.excepthook = fail_with
    limit = options.paragraphs or (160 if options.slow else None if options.files else 600)
    tokenizer, session = load(options.model)
    with options.output.open("wb") if options.output else tempfile.TemporaryFile() as output:
        run_pipeline(itertools.islice(paragraphs(options.files), limit), tokenizer, session, output, options.slow)


if __name__ == "__main__":
    main()
