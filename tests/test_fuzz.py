"""Our parsers on their seeds and on each input that once broke one; in the soak, under libFuzzer."""

import os
import random
import shutil
import struct
from pathlib import Path

import pytest
from support import BUILT, RELEASED, ROOT, SAMPLES
from tensorboard.compat.proto import event_pb2
from tensorboard.util.tensor_util import make_tensor_proto

FUZZER = Path(os.environ.get("STALLWATCH_FUZZER", BUILT / "fuzz"))
CASES = ROOT / "tests" / "fuzz" / "cases"
# The soak fuzzes one target on each core at a time, so the longest come first.
MINUTES = {"run": 5, "ring": 3, "logs": 2, "traces": 2, "events": 1, "words": 1}
REAL = {"logs": "csv-log jsonl-log nvidia-smi trainer-state", "traces": "torch-trace ort-profile"}


def ring_seeds():
    """A thread begins and names its stage; then each kind of record, after data or not."""
    chance = random.Random(1)
    for kind in [*range(1, 33), *range(65, 92)]:
        kinds = [1, 3, *[*[64] * chance.choice([0, 1, 2, 8]), kind, chance.randrange(4, 33)] * 6]
        yield b"".join(struct.pack("<QII", each, chance.randrange(8), chance.randrange(1, 64)) for each in kinds)


def event_seeds():
    for value in ({"simple_value": 0.5}, {"tensor": make_tensor_proto(0.5)}):
        summary = {"value": [{"tag": "train/loss", **value}]}
        events = [event_pb2.Event(wall_time=1.7e9, file_version="brain.Event:2")]
        events += [event_pb2.Event(wall_time=1.7e9 + step, step=step, summary=summary) for step in (1, 2, 3, 2)]
        yield b"||".join(event.SerializeToString() for event in events)


def run_seeds():
    for summary in sorted(RELEASED.glob("*/*/*.summary")):
        details = sorted(summary.parent.glob(f"{summary.stem}.*.detail"))
        yield summary.read_bytes() + b"".join(path.read_bytes()[16:] for path in details)
    profiled = ROOT / "tests" / "gpu" / "h200" / "resnet34"
    yield (profiled / "host.summary").read_bytes() + (profiled / "host.00000000.trace").read_bytes()[16:]


def gather_corpus(sw, target):
    """Returns its folder, and the seeds in it."""
    corpus = sw.folder / "corpus"
    shutil.copytree(CASES / target, corpus) if (CASES / target).exists() else corpus.mkdir()
    for index, seed in enumerate({"ring": ring_seeds, "events": event_seeds, "run": run_seeds}.get(target, list)()):
        (corpus / f"seed-{index}").write_bytes(seed)
    sw.env.update(STALLWATCH_FUZZ=target, TMPDIR=str(sw.folder))
    return corpus, sorted(corpus.glob("seed*"))


@pytest.mark.parametrize("target", MINUTES)
def test_seeds_are_read_and_neither_their_mutants_nor_old_crashes_break_it(sw, target):
    corpus, seeds = gather_corpus(sw, target)
    result = sw.bare(FUZZER, *seeds)
    assert (bool(seeds), result.returncode, result.stdout) == (True, 0, ""), result.stderr
    chance = random.Random(1)
    for index in range(40):
        mutant = bytearray(chance.choice(seeds).read_bytes())
        for _ in range(3):
            at = chance.randrange(len(mutant))
            mutant[at : at + chance.randrange(3)] = chance.choice(
                [chance.randbytes(1), b"-9e99", b"99999999999", b"\n"]
            )
        (corpus / f"mutant-{index}").write_bytes(mutant)
    result = sw.bare(FUZZER, *corpus.iterdir(), errors="replace")
    assert result.returncode == 0, result.stderr


@pytest.mark.soak
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("target", MINUTES)
def test_libfuzzer_finds_no_crash(sw, target):
    if "STALLWATCH_FUZZER" not in os.environ:
        pytest.skip("./dev soak builds the fuzzer")
    corpus, _ = gather_corpus(sw, target)
    samples = (path for kind in REAL.get(target, "").split() for path in (SAMPLES / kind).rglob("*") if path.is_file())
    for index, sample in enumerate(samples):
        (corpus / f"real-{index}").write_bytes(sample.read_bytes()[:6000])
    options = [
        f"-max_total_time={60 * MINUTES[target]}",
        "-timeout=20",
        f"-max_len={100_000 if target == 'run' else 6000}",
    ]
    result = sw.bare(FUZZER, *options, corpus, timeout=None, errors="replace")
    assert result.returncode == 0, f"keep the input from {sw.folder} in {CASES / target}\n{result.stderr[-6000:]}"
    print(result.stderr.splitlines()[-2:])
