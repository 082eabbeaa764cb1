"""How `./dev soak` chooses and runs its parts."""

import re
import subprocess
from functools import partial

import pytest
from support import ROOT

from devtool import soak


def test_a_failed_part_fails_the_soak_and_does_not_stop_the_next(capsys):
    parts = {name: partial(subprocess.run, name, check=True) for name in ("false", "true")}
    with pytest.raises(SystemExit, match=r"\./dev soak false$"):
        soak.run_parts(parts)
    rows = re.findall(r"^(\w+) +[\d.]+ min +(\w+)$", capsys.readouterr().out, re.MULTILINE)
    assert rows == [("false", "FAILED"), ("true", "passed"), ("total", "FAILED")]


def test_parts_are_chosen_by_their_documented_names():
    section = (ROOT / "docs/development.md").read_text().partition("\n## The soak")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `([\w-]+)` \|", section, re.MULTILINE) == list(soak.choose([]))
    assert list(soak.choose(["install", "fuzz"])) == ["install", "fuzz"]
    assert [path for paths in soak.PATHS.values() for path in paths if not (ROOT / path).exists()] == []
    with pytest.raises(SystemExit, match="no part 'fuz'"):
        soak.choose(["fuz"])
