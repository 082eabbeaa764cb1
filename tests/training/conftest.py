import json
import textwrap

import pytest
from support import PYTHON

PREAMBLE = "import gc, json, time, torch\nfrom parts import *\n"


@pytest.fixture
def train(sw):
    """Records a script that has the parts at hand. What it prints last, as JSON, is the report's `truth`."""

    def record(source, *arguments, launcher=(PYTHON,), options=(), status=0):
        script = sw.script(PREAMBLE + textwrap.dedent(source))
        done = sw("run", "--quiet", *options, "--", *launcher, script, *map(str, arguments))
        assert done.returncode == status, done.stderr
        report = sw.report()
        assert "does not fit" not in report.unseen
        assert "failed and is off" not in report.unseen
        printed = [line for line in done.stdout.splitlines() if line.startswith(("{", "["))]
        report.truth = json.loads(printed[-1]) if printed and "'" not in printed[-1] else None
        report.is_recorded = sw.is_recorded
        return report

    return record
