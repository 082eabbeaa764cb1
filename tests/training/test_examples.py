"""On the real examples, each planted fault is named with its line, and the advised change speeds the job up."""

import json
import re
from pathlib import Path

import pytest
from support import PYTHON, ROOT, recorded

RESNET = [PYTHON, ROOT / "examples" / "train_resnet.py"]
GPT2 = [PYTHON, ROOT / "examples" / "finetune_gpt2.py", "--steps", "14"]
TWO_RANKS = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2", RESNET[1]]

# The job; the verdict; a part of the line to blame; the setting to look for in the remedy, and its option.
FAULTS = {
    "augment": (
        [*RESNET, "--epochs", "3", "--slow", "augment"],
        "input",
        "MedianFilter",
        r"num_workers=(\d+)",
        "--workers",
    ),
    "storage": ([*RESNET, "--epochs", "3", "--slow", "storage"], "input", "sleep", r"num_workers=(\d+)", "--workers"),
    "worker start": (
        [*RESNET, "--epochs", "4", "--workers", "1", "--slow", "worker-start"],
        "worker_restart",
        "sleep",
        "persistent_workers=True()",
        "--persistent-workers",
    ),
    "reader": ([*GPT2, "--slow", "reader"], "input", "sleep", r"dataloader_num_workers=(\d+)", "--workers"),
    "saves": ([*GPT2, "--save-steps", "2"], "checkpoint", ".train()", "save_steps()", "--save-steps=14"),
    "one rank": ([*TWO_RANKS, "--slow", "one-rank"], "slow_rank", "sleep", r"num_workers=(\d+)", "--workers"),
}


@recorded
@pytest.mark.parametrize("fault", FAULTS)
def test_the_advised_change_speeds_the_example_up(sw, fault):
    command, cause, source, setting, option = FAULTS[fault]
    assert sw("run", "--name", "before", "--", *command, timeout=200).returncode == 0
    verdict = sw.report()["verdict"]
    assert verdict["cause"] == cause
    example = ROOT / "examples" / Path(verdict["line"]["file"]).name
    assert source in example.read_text().splitlines()[verdict["line"]["line"] - 1]

    (value,) = re.search(setting, verdict["remedy"]).groups()
    assert sw("run", "--name", "after", "--", *command, option, *value.split(), timeout=200).returncode == 0
    comparison = json.loads(sw("compare", "before", "after", "--json").stdout)
    assert comparison["speedup"] > 1.1
