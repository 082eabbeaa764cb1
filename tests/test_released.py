"""Runs stored by each release open whole, with the figures that it reported. Never rewrite their files.

Run as a script, this writes the report of each stored run that has none yet.
"""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import recordings
import tomllib
from support import PYTHON, RELEASED, Stallwatch

# These keys hold recorded data. Verdicts and predictions are left out, because they may improve.
RECORDED = {
    "run": "name state command exit_code signal wall_s hosts started_at versions settings applied",
    "stages": "name replicas",
    "channels": "name producers consumers capacity puts gets",
    "ranges": "name domain device count total_ms p50_ms p99_ms",
    "training": "steps total_steps epoch ranks step_p50_ms phases",
    "generation": "requests prompt_tokens generated_tokens ttft_p50_ms inter_token_p50_ms batch_size kv_cache_mib line",
    "maps": "name function line unit count calls total_s workers cache",
    "compiles": "function count total_s reason line",
    "profile": "source device timed_on steps profiled_step_ms flops_per_step precision syncs",
    "profile.modules": "name type parent calls flops",
    "profile.operators": "name count flops",
    "memory": "peak_rss_mib peak_pss_mib regions",
    "gpus": "index uuid name kernels kernel_ms busy_share peak_vram_mib",
    "kernels": "name kind count total_ms",
    "models": "name runs p50_ms requested_providers",
    "cost": "usd_per_hour spent_usd",
    "quality": "events dropped_events damaged_blocks hooks",
    "messages": "time_s level text",
}
# The keys of these objects are names that come from the job.
FREE_KEYS = {"metrics", "versions", "settings", "phases", "step_ms", "device_phases", "idle_for"}


def rows_of(report, path):
    for name in path.split("."):
        report = report and report.get(name)
    return report if isinstance(report, list) else [report] if report else []


def figures(rows, keys):
    return sorted(json.dumps([row[key] for key in keys]) for row in rows)


def missing_keys(then, now, path=""):
    """Yields the keys that an object had and now lacks. A section that is now empty lacks none."""
    if isinstance(then, list) and then and now:
        yield from missing_keys(then[0], now[0], path)
    elif isinstance(then, dict) and now is not None:
        yield from (f"{path}.{key}" for key in then.keys() - now.keys())
        for key in (then.keys() & now.keys()) - FREE_KEYS:
            yield from missing_keys(then[key], now[key], f"{path}.{key}")


def read(sw, run):
    """Returns the run's report, and the number of lines in each export."""
    shutil.copytree(run, sw.home / run.name)
    return sw.report(), {kind: len(sw("export", "--to", kind).stdout.splitlines()) for kind in ("csv", "markers")}


def stored_runs():
    return sorted({summary.parent for summary in RELEASED.glob("*/*/*.summary")})


@pytest.mark.parametrize("run", stored_runs(), ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_opens_whole(sw, run):
    then, (now, lines_exported) = json.loads(run.with_suffix(".json").read_text()), read(sw, run)
    assert lines_exported == then.pop("lines_exported")
    assert list(missing_keys(then, now)) == []
    for path, keys in RECORDED.items():
        if path.partition(".")[0] in then:  # An older release has fewer sections, and fewer keys in them.
            rows = rows_of(then, path)
            known = [key for key in keys.split() if all(key in row for row in rows)]
            assert figures(rows_of(now, path), known) == figures(rows, known), path
    assert now["metrics"] == then["metrics"]
    assert set(now["quality"]["unseen"]) <= set(then["quality"]["unseen"])
    assert bool(now["replay"]["reason"]) == bool(then["replay"]["reason"]), "its single events can be replayed"
    assert run.name in sw("top", "--once").stdout
    assert [path.name for path in run.iterdir() if recordings.machine_paths_in(path)] == []


def test_every_compared_key_is_in_a_stored_report():
    reports = [json.loads(path.read_text()) for path in RELEASED.glob("*/*.json")]
    for path, keys in RECORDED.items():
        assert set(keys.split()) <= {key for report in reports for row in rows_of(report, path) for key in row}, path


@pytest.mark.parametrize("tuned", sorted(RELEASED.glob("*/stallwatch-tuned.toml")), ids=lambda path: path.parent.name)
def test_a_stored_tuned_file_still_applies(sw, tuned):
    job = sw.script("import joblib; joblib.Parallel()(joblib.delayed(abs)(each) for each in range(4))")
    assert sw("run", "--apply", tuned, "--", PYTHON, job).returncode == 0
    applied = {each["setting"]: each["value"] for each in sw.report()["run"]["applied"] if each["took_effect"]}
    assert applied == {name: str(value) for name, value in tomllib.loads(tuned.read_text())["settings"].items()}


if __name__ == "__main__":
    for new in (run for run in stored_runs() if not run.with_suffix(".json").exists()):
        with tempfile.TemporaryDirectory() as folder:
            report, lines = read(Stallwatch(Path(folder)), new)
        new.with_suffix(".json").write_text(
            json.dumps(report | {"lines_exported": lines}, separators=(",", ":")) + "\n"
        )
