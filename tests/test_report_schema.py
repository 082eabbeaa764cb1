"""Every recorded run's report agrees with the Python types and the reference page, and keeps the rules for advice."""

import dataclasses
import json
import re

import pytest
from support import ROOT

from stallwatch import reports

RUNS = sorted({summary.parent for summary in (ROOT / "tests" / "recorded").rglob("*.summary") if summary.is_file()})
# The keys of these objects are the user's own names, or are listed on another page.
FREE_KEYS = {"metrics", "versions", "settings", "phases", "step_ms", "device_phases", "idle_for", "model"}


def keys_in(value):
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each)}
    if not isinstance(value, dict):
        return set()
    return set(value).union(*(keys_in(each) for key, each in value.items() if key not in FREE_KEYS))


@pytest.mark.parametrize("part", range(4))
def test_each_report_has_the_documented_keys_and_gives_no_all_clear(sw, part):
    documented = set(re.findall(r"`(?:\w+\.)?(\w+)(?:\[\])?`", (ROOT / "docs" / "report.md").read_text()))
    manual = (ROOT / "docs" / "verdicts.md").read_text()
    for run in RUNS[part::4]:
        report = json.loads(sw("report", run, "--json").stdout)
        assert keys_in(dataclasses.asdict(reports._build(reports.Report, report))) == keys_in(report), run
        assert keys_in(report) - documented == set(), run
        assert report["quality"]["not_checked"], run
        assert not re.search(r"\bfine\b", report["verdict"]["summary"]), run
        for fix in report["fixes"]:
            assert f"`{fix['setting']}" in manual, run
            assert fix["old_value"] != fix["new_value"], run
            assert "twice as fast" not in fix["wording"], run
            assert (fix["speedup"] is None) == (fix["basis"] == "untested"), run
        if report["verdict"]["cause"] == "failed":
            assert (report["fixes"], len(report["findings"])) == ([], 1), run
