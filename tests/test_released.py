"""Runs stored by each release open whole, with the figures that it reported. Never rewrite their files."""

import json
import shutil

import pytest
from support import RELEASED

# These keys hold recorded data. Verdicts and predictions are left out, because they may improve.
RECORDED = {
    "run": "name state command exit_code signal wall_s hosts started_at versions settings",
    "stages": "name replicas",
    "channels": "name producers consumers capacity puts gets",
    "ranges": "name domain device count total_ms p50_ms p99_ms",
    "training": "steps total_steps epoch ranks step_p50_ms phases",
    "memory": "peak_rss_mib peak_pss_mib regions",
    "gpus": "index uuid name kernels kernel_ms busy_share peak_vram_mib",
    "models": "name runs p50_ms requested_providers",
    "cost": "usd_per_hour spent_usd",
    "quality": "events dropped_events damaged_blocks hooks",
    "messages": "time_s level text",
}


def figures(section, keys):
    rows = section if isinstance(section, list) else [section] if section else []
    return sorted(json.dumps([row[key] for key in keys.split()]) for row in rows)


@pytest.mark.parametrize(
    "stored", sorted(RELEASED.glob("*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_run_opens_whole(sw, stored):
    shutil.copytree(stored.with_suffix(""), sw.home / stored.stem)
    then, now = json.loads(stored.read_text()), sw.report()
    lines_exported = then.pop("lines_exported")
    for name, keys in RECORDED.items():
        assert figures(now[name], keys) == figures(then[name], keys), name
    assert now["metrics"] == then["metrics"]
    assert now.keys() >= then.keys()
    assert set(now["quality"]["unseen"]) <= set(then["quality"]["unseen"])
    assert bool(now["replay"]["reason"]) == bool(then["replay"]["reason"]), "its single events can be replayed"
    for kind in ("csv", "markers"):
        assert len(sw("export", "--to", kind).stdout.splitlines()) == lines_exported[kind]
    assert stored.stem in sw("top", "--once").stdout
