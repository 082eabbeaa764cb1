"""Tests the commands through the command line."""

import json
import re
import shutil
import stat

import pexpect
import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto
from support import PYTHON, ROOT, recorded

JOB = """
    import stallwatch
    from work import *
    chain(decoding=stallwatch.span("fetch")(nap), items=100)
    stallwatch.log(loss=0.5)
"""

KEYS = {
    "": "schema run throughput verdict findings fixes stages channels ranges training metrics memory gpus models "
    "cost quality messages",
    "run": "name state command exit_code signal wall_s hosts started_at git_commit versions settings",
    "throughput": "unit count per_s samples_per_s tokens_per_s",
    "verdict": "cause target summary confidence",
    "findings": "cause target lost_s lost_usd evidence remedy",
    "stages": "name replicas items cpu_ms_per_item exec_ms_per_item stall_ms_per_item starved_share blocked_share "
    "cpu_share exec_share cpu_pct_of_pipeline in_fill_pct out_fill_pct pressure hot_lines",
    "channels": "name producers consumers capacity mean_fill_pct",
    "ranges": "name domain device count total_ms p50_ms p99_ms",
    "memory": "peak_rss_mib peak_pss_mib limit_mib growth_mib_per_hour full_in_s regions",
    "cost": "usd_per_hour spent_usd wasted_usd projected_usd usd_per_million_tokens",
    "quality": "events dropped_events damaged_blocks overhead_pct hooks unseen",
}


@recorded
def test_the_json_has_the_promised_keys_and_prices_the_run(sw):
    report = sw.record(JOB, options=["--price", "$3.60"])
    for section, keys in KEYS.items():
        part = report[section] if section else report
        assert set(keys.split()) <= set(part[0] if isinstance(part, list) else part)
    assert report["cost"]["spent_usd"] == pytest.approx(report["run"]["wall_s"] / 1000)
    assert 0 < report["cost"]["wasted_usd"] < report["cost"]["spent_usd"]
    assert report["memory"]["peak_rss_mib"] > 5
    assert report["quality"]["overhead_pct"] > 0


def test_memory_and_disk_are_sampled_across_the_tree(sw):
    child = (
        "import os, time; data = b'x' * (200 << 20); f = open('big', 'wb'); f.write(data[:20 << 20]); time.sleep(0.5)"
    )
    report = sw.record_command("sh", "-c", f'{PYTHON} -c "{child}"; true')
    assert report["quality"]["overhead_pct"] > 0
    assert 200 < report["memory"]["peak_rss_mib"] < 300
    if sw.bare("stat", "-fc%T", ".").stdout.strip() != "tmpfs":
        assert 19 < report["resources"]["disk_written_mib"] < 25


@recorded
def test_from_and_to_judge_one_phase(sw):
    sw.record("from work import *; chain(reading=nap, items=130); chain(writing=nap, items=130)")
    assert sw.report("--to", "1s").verdict[1] == "read"
    assert sw.report("--from", "2s").verdict[1] == "write"


def test_runs_are_found_by_name_prefix_and_path_and_a_name_used_twice_overwrites_nothing(sw):
    for name, status in [("alpha", 1), ("alpha", 2), ("beta", 3)]:
        sw("run", "--name", name, "--", "sh", "-c", f"exit {status}")
    (summary,) = sw.home.glob("alpha-2/*.summary")
    wanted = {"alpha": 1, "alpha-": 2, "b": 3, "runs/alpha/": 1, str(summary): 2}
    assert {run: sw.report(run)["run"]["exit_code"] for run in wanted} == wanted
    assert sw.report()["run"]["name"] == "beta"
    assert [run["name"] for run in json.loads(sw("ls", "--json").stdout)] == ["alpha", "alpha-2", "beta"]
    assert sw("rm", "alpha", "beta").returncode == 0
    assert [line.split()[:2] for line in sw("ls").stdout.splitlines()[1:]] == [["alpha-2", "failed"]]


def test_each_command_has_help_with_an_example_and_a_line_in_the_manual(sw):
    commands = sw("complete", "").stdout.split()
    assert {"run", "rm", "completion"} <= set(commands)
    assert "agent" not in commands
    manual = (ROOT / "docs" / "commands.md").read_text()
    for command in commands:
        assert f"Example: stallwatch {command}" in sw(command, "--help").stdout
        assert f"`{command}" in manual
    assert sw("help", "rm").stdout == sw("rm", "--help").stdout
    assert re.fullmatch(r"stallwatch \d+\.\d+\.\d+\n", sw("--version").stdout)


def test_the_help_groups_the_commands_by_task_and_starts_with_run_and_report(sw):
    groups = [re.findall(r"^  ([a-z]+) ", part, re.MULTILINE) for part in sw("--help").stdout.split("\n\n")]
    first, *others = filter(None, groups)
    assert first[:2] == ["run", "report"]
    assert len(others) > 2


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes_commands_options_choices_runs_and_files(sw, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    for name in ("my $(run)", "lr=0.1:big"):
        sw("run", "--name", name, "--", "true")
    sw.script("", "job.py")
    sw.script(sw("completion", shell).stdout, "completion")
    options = {"bash": ["--norc"], "zsh": ["-f"], "fish": ["--no-config"]}[shell]
    variables = sw.env | {"HOME": str(sw.folder), "TERM": "dumb", "INPUTRC": "/dev/null"}
    with pexpect.spawn(shell, options, env=variables, cwd=sw.folder, timeout=90, dimensions=(24, 200)) as terminal:
        terminal.sendline(
            "autoload compinit; compinit -u; source ./completion" if shell == "zsh" else "source ./completion"
        )
        for typed, expected in [
            ("expo\tmy\t--t\tspee\t-o -", "my $(run) has no samples"),
            ("export lr=0.1:b\t--to=spee\t-o -", "lr=0.1:big has no samples"),
            ("run --qu\t--without tq\t--alert-if n\t-- echo done: jo\t", "done: job.py\r\n"),
        ]:
            terminal.sendline(f"stallwatch {typed}")
            terminal.expect_exact(expected)


def test_a_name_that_was_used_again_points_to_its_latest_run(sw):
    for _ in range(3):
        sw("run", "--name", "after", "--", "true")
    assert "the latest is after-3" in sw("report", "after").stderr
    assert sw("report", "after-3").stderr == ""


@recorded
def test_the_full_report_has_every_stage_and_each_completes_as_a_change(sw):
    report = sw.record("""
        import queue, threading, time
        queues = [queue.Queue(2) for _ in range(21)]
        def relay(at):
            for _ in range(60):
                queues[at + 1].put(time.sleep(0.01) or at and queues[at].get())
        for at in range(20):
            exec(f"def s{at}(): relay({at})")
            threading.Thread(target=globals()[f"s{at}"]).start()
        for _ in range(60):
            queues[20].get()
    """)
    brief, full = sw("report").stdout, sw("report", "--full").stdout
    assert (len(report.stages), len(brief.splitlines())) == (21, 23)
    assert ("more stages" in full, full.count("↓")) == (False, 20)
    assert sw("complete", "whatif", report["run"]["name"], "s19").stdout == "s19.replicas=2\ns19.speed=2\n"
    assert sw("complete", "compare", "--change", "s19.s").stdout == "s19.speed=2\n"
    sw.record_command("true")
    typed = ("--json", "--fail-if-slower", "5", report["run"]["name"], "other", "--change=s19.s")
    assert sw("complete", "compare", *typed).stdout == "--change=s19.speed=2\n"


def test_targets_complete(sw):
    sw.script("[targets.lab]\n[targets.laptop]\n[targets.slurm]", "stallwatch.toml")
    assert sw("complete", "run", "--on", "la").stdout == "lab\nlaptop\n"


def test_a_report_takes_the_price_that_the_run_was_not_given(sw):
    assert sw.record_command("sleep", "0.3")["cost"] is None
    priced = json.loads(sw("report", "--price", "$3600", "--json").stdout)
    assert priced["cost"]["spent_usd"] == pytest.approx(priced["run"]["wall_s"])


@recorded
def test_ls_words_a_verdict_as_top_does(sw):
    sw.record("import time; time.sleep(1.2)")
    assert "main waits" in sw("ls").stdout
    assert "main waits" in sw("top", "--once", "--size", "100x24").stdout


def test_the_full_report_lists_every_span(sw):
    sw.record("import stallwatch\nfor n in range(10):\n    with stallwatch.span(f'part{n % 5}'): pass")
    full = sw("report", "--full").stdout
    assert [f"\N{MULTIPLICATION SIGN}2 part{n}" in full for n in range(5)] == [True] * 5


def test_names_that_are_cut_are_told_of(sw):
    job = "import stallwatch\nwith stallwatch.span('x' * {}): pass"
    assert ["244 bytes" in sw.record(job.format(size)).unseen for size in (243, 300)] == [False, True]


def test_without_knows_every_hook_and_the_manual_lists_each(sw):
    known = set(sw("complete", "run", "--without", "").stdout.split())
    listing = "from stallwatch.hooks import HOOKS; print(*{hook[0] for each in HOOKS.values() for hook in each})"
    assert known - {"nvtx", "nvml", "hooks", "stacks"} == set(sw.bare(PYTHON, "-c", listing).stdout.split())
    table = (ROOT / "docs/commands.md").read_text().partition("| Part for `--without`")[2].partition("\n\n")[0]
    assert [part for part in known if f"`{part}`" not in table] == []


def test_a_run_is_private_and_holds_no_secret(sw):
    sw.env["SERVICE_TOKEN"] = "hunter2-in-the-environment"
    result = sw("run", "--", "echo", "--api-key", "hunter2", sw.env["SERVICE_TOKEN"], umask=0)
    assert result.stdout.count("hunter2") == 2
    assert sw.report()["run"]["command"] == ["echo", "--api-key", "***", "***"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in [sw.home, *sw.home.rglob("*")]} == {0o700, 0o600}


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["run", "--", "no-such-program"], 127, "command not found"),
        (["run", "--", "./plain.txt"], 126, "Permission denied"),
        (["run", "job.py"], 127, "try: python job.py"),
        (["export"], 2, "See `stallwatch export --help`"),
        (["run"], 2, "no command"),
        (["run", "--name", "../out", "--", "true"], 2, "invalid run name"),
        (["run", "--price", "2,49", "--", "true"], 2, "such as 2.49"),
        (["run", "--price", "nan", "--", "true"], 2, "--price"),
        (["run", "--for", "soon", "--", "true"], 2, "not a duration"),
        (["run", "--without", "magic", "--", "true"], 2, "Choose from"),
        (["run", "--pirce", "2", "--", "true"], 2, "unknown option '--pirce'. Did you mean '--price'?"),
        (["report"], 2, "no runs"),
        (["report", "nope\x1b[2J"], 2, "no such run"),
        (["report", "nope"], 2, "no run is named"),
        (["report", "plain.txt"], 2, "not a stallwatch run"),
        (["report", "/dev/null"], 2, "not a stallwatch run"),
        (["report", "."], 2, "not a stallwatch run"),
        (["export", "--to", "paper"], 2, "perfetto"),
        (["rm"], 2, "--older-than 30d"),
        (["rm", "--older-than", "30"], 2, "needs a unit, such as 30d"),
        (["completion", "csh"], 2, "bash"),
        (["reprot"], 2, "unknown command 'reprot'. Did you mean 'report'?"),
        (["report", "--jsno"], 2, "unknown option '--jsno'. Did you mean '--json'?"),
        (["report", "--colour=1"], 2, "unknown option '--colour'. See `stallwatch report --help`"),
        (["python", "job.py"], 2, "stallwatch run -- COMMAND"),
    ],
)
def test_bad_input_gets_one_line_with_the_cause(sw, words, status, cause):
    sw.script("just text", "plain.txt")
    result = sw(*words)
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert line.isprintable()
    assert list(sw.home.glob("*")) == []


def test_the_export_is_a_trace_by_perfettos_own_protos(sw):
    sw.record(JOB)
    assert sw("export", "--to", "perfetto", "-o", "out.pftrace").returncode == 0
    data = (sw.folder / "out.pftrace").read_bytes()
    trace = perfetto.Trace.FromString(data)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(data), "every field is one that Perfetto knows"

    tracks, open_slices, slices, counters = {}, {}, [], {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        track, event = packet.track_descriptor, packet.track_event
        if packet.HasField("track_descriptor"):
            tracks[track.uuid] = track.thread.thread_name or track.name
        elif event.type == event.TYPE_SLICE_BEGIN:
            open_slices.setdefault(event.track_uuid, []).append((event.name, packet.timestamp))
        elif event.type == event.TYPE_SLICE_END:
            name, began = open_slices[event.track_uuid].pop()
            slices.append((tracks[event.track_uuid], name, packet.timestamp - began))
        elif event.type == event.TYPE_COUNTER:
            counters.setdefault(tracks[event.track_uuid], []).append(event.double_counter_value)
    assert not any(open_slices.values())
    fetches = [length for thread, name, length in slices if (thread, name) == ("decode", "fetch")]
    assert len(fetches) == 100
    assert min(fetches) > 9.9e6
    assert ("read", "blocked on read->decode") in {each[:2] for each in slices}
    assert max(counters["depth: read->decode"]) == 4
    assert counters["loss"] == [0.5]


def test_doctor_tries_each_thing_and_says_how_to_get_what_is_missing(sw):
    assert "ok       Python hooks" in sw("doctor").stdout
    sw.home.write_text("a file")
    sw.env["PATH"] = sw.env["PATH"].split(":")[0]
    lines = sw("doctor").stdout
    assert "missing  runs folder" in lines
    assert "missing  Python hooks" in lines
