"""Secrets reach no file or page, and capturing a job's output never harms the job."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import PYTHON, eventually, state_of

VALUE = "q7Zk-29fL-x81m"  # This matches no known secret format.
MAKE = f"value = {VALUE[::-1]!r}[::-1]"
WAIT = "until [ -e go ]; do sleep 0.05; done"


def all_that_is_written(sw):
    """Returns the run's files and every rendering of them, because most of the files are compressed."""
    texts = [path.read_bytes() for path in sw.home.rglob("*") if path.is_file()]
    views = [["report", "--json"], ["report", "--full"], ["report", "--html", "page.html"], ["ls", "--json"], ["logs"]]
    views += [["stacks"], *(["export", "-o", "-", "--to", name] for name in ("perfetto", "speedscope", "csv"))]
    texts += [sw(*words, text=False, input=b"").stdout for words in views]
    return b"\n".join([*texts, (sw.folder / "page.html").read_bytes()]).decode(errors="replace")


def detached(sw, *words):
    """Returns the output, once the job has ended."""
    assert sw("run", "--quiet", "--detach", "--name=job", *words).returncode == 0
    return sw("logs", "-f").stdout


def test_a_secret_set_just_before_the_crash_is_masked_everywhere_but_in_the_terminal(sw):
    source = f"""\
        import os, stallwatch, warnings
        {MAKE}
        os.environ["SERVICE_API_KEY"] = value
        warnings.warn("retrying with " + value)
        with stallwatch.span("get " + value):
            stallwatch.log(**{{"calls " + value: 1}})
        raise RuntimeError("401 for " + os.environ.pop("SERVICE_API_KEY"))
    """
    assert VALUE in sw.same_as_bare(PYTHON, sw.script(source)).stderr
    written = all_that_is_written(sw)
    assert VALUE not in written
    assert [text for text in ("401 for ***", "retrying with ***", "get ***", "calls ***") if text not in written] == []


def test_a_secret_in_a_stack_is_masked(sw):
    sw.start(f"""\
        import os, time
        {MAKE}
        os.environ["SERVICE_API_KEY"] = value
        exec(compile("print(os.getpid()); time.sleep(100)", f"/cache/{{value}}.py", "exec"))
    """)
    eventually(lambda: "***.py" in sw("stacks").stdout)
    assert VALUE not in all_that_is_written(sw)


def test_secrets_of_any_process_are_masked_in_captured_output_however_they_are_written(sw):
    source = f"""\
        import json, multiprocessing, os, subprocess, sys, time, urllib.parse
        {MAKE}
        def load(name):
            os.environ.update({{name + "_TOKEN": name + value}})
            print(name + value)
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=load, args=[method])
                child.start()
                child.join()
            print("fork" + value)
            code = "import os; print(os.environ['DB_PASSWORD'])"
            subprocess.run([sys.executable, "-c", code], env={{**os.environ, "DB_PASSWORD": "child" + value}})
            os.environb[b"ODD_SECRET"] = odd = b'a"b/c ' + value.encode()
            print(json.dumps(odd.decode()), urllib.parse.quote(odd), file=sys.stderr)
            os.putenv("DATABASE_URL", f"postgres://me:url{{value}}@db/a")
            print("url" + value)
            os.environ["SPLIT_KEY"] = value
            os.write(1, b"split " + value[:9].encode())
            while not os.path.exists("go"):
                time.sleep(0.02)
            os.write(1, value[9:].encode() + b" key: value, tokens=512\\n" + value[:3].encode())
    """
    sw("run", "--quiet", "--detach", "--", PYTHON, sw.script(source))
    eventually(lambda: "split" in sw("logs").stdout)
    assert sw("logs").stdout.endswith("split ")
    (sw.folder / "go").touch()
    assert sw("logs", "-f").stdout == '***\n***\n***\n***\n"***" ***\n***\nsplit *** key: value, tokens=512\nq7Z'


def test_named_secrets_the_notify_url_and_dotenv_files_are_masked_also_in_the_command(sw):
    sw.env["ANYTHING"] = "plain"
    (sw.folder / ".env").write_text(f'export HUB_TOKEN = "{VALUE}"  # mine\nMODE=training\n')
    url = "http://127.0.0.1:1/hooks/of-my-own"
    script = f"echo $ANYTHING {url} /hooks/of-my-own {VALUE} training $COPY; exit 1"
    output = detached(sw, "--secret=ANYTHING", "--env=COPY=plain", f"--notify={url}", "--", "sh", "-c", script, "plain")
    assert output == "*** *** /*** *** training ***\n"
    written = all_that_is_written(sw)
    assert [value for value in ("of-my-own", VALUE) if value in written] == []
    assert sw.report()["run"]["command"][-1] == "***"


def test_a_secret_that_a_long_message_cuts_in_two_is_masked(sw):
    source = f"import os\n{MAKE}\nos.environ['A_KEY'] = value\nimport warnings\nwarnings.warn('.' * 1490 + value)"
    sw("run", "--", PYTHON, sw.script(source))
    assert ".***…" in str(sw.report()["messages"])


@pytest.mark.parametrize("padding", [5_975, 29_975])
def test_a_secret_where_a_long_errors_middle_is_dropped_is_masked(sw, padding):
    source = f"import os\n{MAKE}\nos.environ['A_KEY'] = value\nraise ValueError('.' * 70_000 + value + '.' * {padding})"
    sw("run", "--", PYTHON, sw.script(source))
    assert "[…]" in str(sw.report()["messages"])
    assert VALUE[-8:] not in all_that_is_written(sw)


def test_record_masks_what_the_process_has_set_before_and_inside_it(sw):
    source = f"""\
        import os, stallwatch
        {MAKE}
        with stallwatch.record(quiet=True):
            os.environ["FIRST_KEY"] = "first" + value
        with stallwatch.record(quiet=True):
            os.environ["SECOND_KEY"] = "second" + value
            raise ValueError(f"first{{value}} second{{value}}")
    """
    sw.bare(PYTHON, sw.script(source))
    assert "ValueError: *** ***" in str(sw.report()["messages"])


def test_a_nested_run_has_its_secrets_masked_in_the_outer_runs_output(sw):
    job = sw.script(f"import os\n{MAKE}\nos.environ['A_KEY'] = value\nprint(value)")
    sw("run", "--quiet", "--detach", "--name=outer", "--", sw.command, "run", "--quiet", "--", PYTHON, job)
    assert sw("logs", "-f", "outer").stdout == "***\n"


def test_output_past_the_cap_keeps_its_start_and_end_and_is_still_followed(sw):
    script = f"echo first; yes {'.' * 999} | head -n 40000; echo middle; {WAIT}; echo last"
    sw("run", "--quiet", "--detach", "--name=job", "--", "sh", "-c", script)
    with subprocess.Popen([sw.command, "logs", "-f"], env=sw.env, stdout=subprocess.PIPE, text=True) as follower:
        assert next(follower.stdout) == "first\n"
        assert "middle\n" in follower.stdout
        (sw.folder / "go").touch()
        assert follower.stdout.read() == "last\n"
    (file,) = sw.home.glob("job/*.output")
    text = file.read_text()
    assert (text[:6], text[-12:], text.count("bytes left out")) == ("first\n", "middle\nlast\n", 1)
    assert 16 << 20 < len(text) <= 32 << 20


def test_a_job_may_open_its_output_by_name(sw):
    sw("run", "--quiet", "--detach", "--", "sh", "-c", f"echo one; {WAIT}; echo a second >/dev/stderr; echo three")
    eventually(lambda: sw("logs").stdout)
    (sw.folder / "go").touch()
    assert sw("logs", "-f").stdout == "one\na second\nthree\n"


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.mark.parametrize(("victims", "blow"), [("all", "SIGKILL"), ("copier", "SIGKILL"), ("copier", "SIGSTOP")])
def test_a_job_prints_on_whatever_becomes_of_our_processes(sw, victims, blow):
    script = f"echo $$ $PPID; {WAIT}; head -c 100M /dev/zero && echo $? >status; rm go; {WAIT}; echo last"
    sw("run", "--quiet", "--detach", "--", "sh", "-c", script)
    eventually(lambda: sw("logs").stdout)
    job, launcher = map(int, sw("logs").stdout.split())
    (copier,) = (pid for pid in children_of(launcher) if Path(f"/proc/{pid}/comm").read_text() == "sw-output\n")
    ours = {launcher, *children_of(launcher), *children_of(copier)} - {job}
    for pid in sorted(ours, reverse=True) if victims == "all" else [copier]:
        os.kill(pid, getattr(signal, blow))
    try:
        (sw.folder / "go").touch()
        eventually(lambda: not (sw.folder / "go").exists())
        assert (sw.folder / "status").read_text() == "0\n"
        if victims == "copier":
            eventually(lambda: os.stat(f"/proc/{job}/fd/1").st_blocks * 512 < 70 << 20)
    finally:
        if blow == "SIGSTOP":
            os.kill(copier, signal.SIGCONT)
        (sw.folder / "go").touch()
    eventually(lambda: all(state_of(pid) in "XZ" for pid in ours))
    if victims == "copier":
        output = sw("logs").stdout
        assert output.endswith("last\n") if blow == "SIGSTOP" else "the remaining output was not stored" in output


def test_a_full_disk_costs_output_and_not_the_job(sw):
    unshare = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    sw.home.mkdir()
    mount = f"mount -t tmpfs -o size=256k none {sw.home}"
    if sw.bare(*unshare, mount).returncode != 0:
        pytest.skip("needs user namespaces")
    job = "seq 500000 && echo $? >status"
    result = sw.bare(*unshare, f"{mount} && {sw.command} run -d -- sh -c '{job}' >/dev/null && {sw.command} logs -f")
    assert (result.stdout[:4], (sw.folder / "status").read_text()) == ("1\n2\n", "0\n")
