"""Which files `run --on` sends, and what the job's output leaves on either machine."""

import subprocess

import pytest
from daemons import needs_sshd
from support import PYTHON

pytestmark = needs_sshd

BODY = "bWFkZSB1cA" * 7
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----\n"


def write(folder, files):
    for name, text in (files if isinstance(files, dict) else dict.fromkeys(files.split(), "made up")).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def git(folder, *words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", "-C", folder, *settings, *words], check=True, capture_output=True)


def sent(project, **options):
    """Returns the files that arrived, excluding the settings file, and the plan as one line."""
    result = project.run_there("--", "find", ".", "!", "-type", "d", "-printf", r"%P\n", **options)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()) - {"stallwatch.toml"}, " ".join(result.stderr.split())


def test_credentials_stay_here_and_the_plan_names_them(project, box, tmp_path):
    named = ".env .env.production conf/prod.env .netrc id_rsa tls/server.key sub/.config/gh/hosts.yml kaggle.json"
    write(project.folder, named + " .ssh/config .ssh/deploy .aws/credentials")
    write(project.folder, {"deploy": KEY, "account.json": f'{{"private_key": "{KEY.encode()!r}"}}'})
    write(tmp_path, ".aws/credentials .netrc")
    (project.folder / "cloud").symlink_to(tmp_path / ".aws")
    (project.folder / "logins").symlink_to(tmp_path / ".netrc")
    harmless = {
        "id_rsa.pub": "ssh-rsa",
        "ca.pem": f"-----BEGIN CERTIFICATE-----\n{BODY}\n",
        "keys.py": 'if text.startswith("-----BEGIN RSA PRIVATE KEY-----"):\n    load(text)\n',
        "environment.yml": "",
        "tokenizer/vocab.json": "",
        ".docker/Dockerfile": "",
    }
    write(project.folder, harmless)
    files, plan = sent(project)
    assert files == set(harmless)
    assert (
        "Excluded .aws/, .env, .env.production, .netrc, .ssh/, account.json, cloud, conf/prod.env, deploy, id_rsa, "
        "kaggle.json, logins, sub/.config/gh/, tls/server.key (" in plan
    )


def test_a_credential_goes_only_if_send_names_it_and_not_its_folder(project, box, tmp_path):
    write(project.folder, ".env .env.local .aws/config .aws/credentials certs/a.pem data/x.bin data/.netrc")
    write(project.folder, {"deploy": KEY, ".gitignore": ".env\ndata\nlinked\n"})
    write(tmp_path, "outside/y.bin outside/.env")
    (project.folder / "linked").symlink_to(tmp_path / "outside")
    project.aim(send=["*", ".env", ".aws/config", "certs/*.pem", "./deploy", "data/", "linked"])
    files, plan = sent(project)
    assert files == {".gitignore", ".env", ".aws/config", "certs/a.pem", "deploy", "data/x.bin", "linked/y.bin"}
    assert "Excluded .aws/credentials, .env.local, data/.netrc, linked/.env (" in plan


@pytest.mark.parametrize("is_a_repository", [True, False])
def test_ignore_rules_hold_in_nested_clones_and_submodules(project, box, tmp_path, is_a_repository):
    top = project.folder
    write(tmp_path / "library", "data/loader.py big.bin")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(tmp_path / "library", *words)
    if is_a_repository:
        git(top, "init")
    git(top, *(["submodule", "add"] if is_a_repository else ["clone"]), tmp_path / "library", "module")
    git(top, "init", "vendor")
    git(top, "init", "vendor/deep")
    write(top, {".gitignore": "*.log\ndata/\n/vendor/built\n.git*\n", ".stallwatchignore": "*.bin\n.stallwatch*\n"})
    write(top, {"vendor/.gitignore": "*.tmp\n!kept.log\n"})
    for clone in ("module", "vendor", "vendor/deep"):
        write(top / clone, "a.py a.log data/rows.csv w.bin __pycache__/a.pyc")
    write(top / "vendor", "built kept.log deep/a.tmp")
    expected = {"module/a.py", "module/data/loader.py", "vendor/a.py", "vendor/kept.log", "vendor/deep/a.py"}
    assert sent(project)[0] - {".gitmodules"} == expected


def test_ignore_rules_above_the_project_hold_where_they_ignore_the_settings_too(project, box):
    top = project.folder
    git(top, "init")
    write(top, {".gitignore": "stallwatch.toml\nprivate/\n"})
    write(top, {"model/stallwatch.toml": (top / "stallwatch.toml").read_text()})
    write(top / "model", "train.py private/patients.csv")
    assert sent(project, cwd=top / "model")[0] == {"train.py"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("**/*.py", {"a.py", ".b.py", "pkg/c.py", "pkg/deep/d.py"}), ("*.py", {"a.py", ".b.py"})],
)
def test_a_pattern_means_the_same_in_send_and_in_results(project, box, pattern, expected):
    names = "a.py .b.py pkg/c.py pkg/deep/d.py pkg/e.txt"
    write(project.folder, names)
    project.aim(send=[pattern], results=[pattern])
    result = project.run_there("--", "sh", "-c", rf"find . -type f -printf '%P\n'; mkdir -p pkg/deep; touch {names}")
    assert set(result.stdout.split()) == set(project.results()) == expected


def test_settings_in_the_home_folder_send_the_project_and_never_the_home(project, box):
    home = project.folder
    project.env["HOME"] = str(home)
    write(home, "taxes.pdf work/other/x.py work/model/train.py work/model/pkg/a.py")
    refusal = project.run_there("--", "true")
    assert (refusal.returncode, "a home folder" in refusal.stderr) == (2, True)
    assert "Sends 1 file," in " ".join(
        project.run_there("--dry-run", "--", "true", cwd=home / "work/other").stdout.split()
    )
    git(home / "work/model", "init")
    result = project.run_there("--", "find", "..", "-type", "f", cwd=home / "work/model/pkg")
    assert sorted(result.stdout.split()) == ["../pkg/a.py", "../train.py"]
    project.aim(send="work/other")
    assert "Sends 1 file," in " ".join(project.run_there("--dry-run", "--", "true").stdout.split())


def test_no_file_on_either_machine_holds_a_secret(project, box, tmp_path):
    project.env["PHRASE"] = "open sesame"
    project.aim(setup="echo set up with $PHRASE; export FROM_SET_UP_KEY=$(echo eulav-pu-tes | rev)")
    project.script("""\
        import os
        os.environ["SERVICE_KEY"] = "eulav-emitnur"[::-1]
        text = " ".join(os.environ[name] for name in ("PHRASE", "SERVICE_KEY", "FROM_SET_UP_KEY", "STALLWATCH_NOTIFY"))
        print(text)
        raise RuntimeError(text)
    """)
    result = project.run_there("--secret=PHRASE", "--notify=http://127.0.0.1:1/my-own-hook", "--", PYTHON, "job.py")
    assert result.stdout.startswith("set up with ***\n*** *** *** ***\n")
    assert "RuntimeError: *** *** *** ***" in str(project.report()["messages"])
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert [value for value in (b"sesame", b"runtime-value", b"set-up-value", b"my-own-hook") if value in stored] == []


def test_a_local_secret_in_the_command_or_in_env_is_masked_on_the_other_machine(project, box, tmp_path):
    project.env |= {"DB_PASSWORD": "open sesame", "HUB_TOKEN": "my-own-value", "UNUSED_KEY": "stays-at-home"}
    script = 'echo "$1" $COPY ${#1} ${#COPY}; env | grep -c stays-at-hom.; true'
    result = project.run_there("--env=COPY=my-own-value", "--", "sh", "-c", script, "-p", "open sesame")
    assert result.stdout == "*** *** 11 12\n0\n"
    assert project.report()["run"]["command"][-1] == "***"
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert [value for value in (b"sesame", b"my-own-value") if value in stored] == []


def test_output_is_capped_on_both_machines_and_followed_to_its_end(project, box):
    result = project.run_there("--", "sh", "-c", f"echo first; yes {'.' * 999} | head -n 40000; echo last")
    assert (result.returncode, result.stdout[:6], result.stdout[-6:]) == (0, "first\n", "\nlast\n")
    for file in (project.home / "job/remote.output", *box.home.glob(".stallwatch/*/output")):
        assert file.stat().st_size <= 32 << 20
    start, _, end = project("logs", "job").stdout.partition(" bytes left out, over the size cap]\n")
    start, _, count = start.rpartition("\n[stallwatch: ")
    assert len(start) + int(count) + len(end) == 40_000_011
    assert (start[:6], end[-6:]) == ("first\n", "\nlast\n")
