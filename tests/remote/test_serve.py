import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request

import pytest
from daemons import Tree, free_port, listens
from support import ROOT, eventually

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="needs prometheus")

RULES = ROOT / "examples" / "alerts.yml"


def get(port, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as reply:
        return reply.read().decode()


def test_prometheus_scrapes_a_live_run_and_its_rules_fire(sw):
    launcher = sw.start(
        r"""
        import os, stallwatch, time
        print(os.getpid())
        for step in range(10**6):
            with stallwatch.span('a "b"\\\n' if step % 2 else f"range {step % 500}"):
                time.sleep(0.005)
            stallwatch.log(loss=-float("nan"), step=step)
            stallwatch.step()
        """,
        *("--name", 'the "run"', "--price", "3.6"),
    )
    ours, theirs = free_port(), free_port()
    jobs = [{"job_name": "stallwatch", "static_configs": [{"targets": [f"127.0.0.1:{ours}"]}]}]
    intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = sw.script(json.dumps({"global": intervals, "rule_files": [str(RULES)], "scrape_configs": jobs}), "p.yml")
    flags = f"--config.file={settings} --storage.tsdb.path={sw.folder}/db --web.listen-address=127.0.0.1:{theirs}"
    servers = [Tree([sw.command, "serve", "--listen", ours], sw.folder / "log", sw.env)]
    servers.append(Tree(["prometheus", *flags.split()], sw.folder / "log"))

    def query(expression):
        try:
            return json.loads(get(theirs, "/api/v1/query?query=" + urllib.parse.quote(expression)))["data"]["result"]
        except OSError:
            return []

    try:
        eventually(lambda: listens(ours) and query('ALERTS{alertname="LossIsNotFinite"}'))
        (pace,) = query("stallwatch_throughput_per_second")
        assert (pace["metric"]["run"], 0 < float(pace["value"][1]) < 200) == ('the "run"', True)
        assert query("stallwatch_price_dollars_per_hour")[0]["value"][1] == "3.6"
        eventually(lambda: len(query("stallwatch_range_seconds_total")) >= 20)
        ranges = [series["metric"]["range"] for series in query("stallwatch_range_seconds_total")]
        assert (len(ranges), 'a "b"\\\n' in ranges) == (20, True)
        page = get(ours, "/metrics")
        assert "stallwatch_gpu" not in page, "what is not measured has no series"
        checked = subprocess.run(["promtool", "check", "metrics"], input=page, text=True, capture_output=True)
        assert (checked.returncode, checked.stderr) == (0, "")
        assert "the port is in use" in sw("serve", "--listen", str(ours)).stderr
        launcher.terminate()
        eventually(lambda: "run=" not in get(ours, "/metrics"))
    finally:
        for server in servers:
            server.end()


def test_the_rules_are_valid_and_name_only_series_that_are_served(sw):
    assert sw.bare("promtool", "check", "rules", RULES).returncode == 0
    source = (ROOT / "src/view/prometheus.cpp").read_text()
    names = re.findall(r"stallwatch_(\w+)", RULES.read_text())
    assert names
    assert [name for name in names if f'"{name}"' not in source] == []
