"""Slurm's commands as the source of 23.02 and later has them, for what Debian's 22.05 cannot show.

`StandIn` is the test's side. Run as a program, this file is the command that its first argument names.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

JOB = "4711"
HOME_CLUSTER = "home"
COMMANDS = ("sbatch", "squeue", "sacct", "scancel", "srun", "scontrol")


class StandIn:
    """One job. With `starts` unset it does not run, and keeps whatever state the test gives it."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        for name in COMMANDS:
            (folder / "bin" / name).write_text(
                f'#!/bin/sh\nexec {sys.executable} -IS {__file__} {name} {folder} "$@"\n'
            )
            (folder / "bin" / name).chmod(0o755)
        self.set(starts=True, has_accounts=True, forgets=False, state="PENDING", exit_code="0:0", restarts=0)

    def set(self, **facts):
        save(self.folder, **facts)

    def requeue(self):
        """It runs again once `starts` is set."""
        self.set(starts=False, restarts=self["restarts"] + 1)
        os.kill(self["batch"], signal.SIGTERM)

    def __getitem__(self, name):
        return load(self.folder).get(name)


def save(folder, **facts):
    for name, value in facts.items():
        draft = folder / f"{name}.{os.getpid()}"
        draft.write_text(json.dumps(value))
        draft.rename(folder / f"{name}.json")


def load(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def option(words, name):
    for index, word in enumerate(words):
        if word == name or word.startswith(name + "="):
            return word.partition("=")[2] or words[index + 1]
    return None


def is_on_the_asked_cluster(facts, words):
    return facts["cluster"] == (option(words, "--clusters") or os.environ.get("SLURM_CLUSTERS") or HOME_CLUSTER)


def is_filtered_out(prefix):
    return any(f"{prefix}_{name}" in os.environ for name in ("PARTITION", "ACCOUNT", "QOS", "NAME", "NAMES", "USERS"))


def sbatch(folder, facts, words):
    if option(words, "--partition") == "none":
        sys.exit("sbatch: error: Batch job submission failed: Invalid partition name specified")
    cluster = option(words, "--clusters") or os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    script = words[words.index("--output=output") + 1 :]
    save(folder, cluster=(cluster or HOME_CLUSTER).split(",")[-1], submit_line=words, environment=dict(os.environ))
    save(folder, is_array="SBATCH_ARRAY_INX" in os.environ)
    print(f"{JOB};{cluster.split(',')[-1]}" if cluster else JOB, flush=True)
    if not facts["starts"] or os.fork() != 0:
        return
    os.setsid()
    os.chdir(option(words, "--chdir"))
    output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream, file in enumerate([os.open(os.devnull, os.O_RDONLY), output, output]):
        os.dup2(file, stream)
    inherited = {"PATH": os.environ["PATH"]} if option(words, "--export") == "NONE" else os.environ
    variables = {
        "SLURM_JOB_ID": JOB,
        "SLURM_JOB_NODELIST": "n1",
        "SLURM_JOB_NUM_NODES": option(words, "--nodes") or "1",
    }
    for attempt in range(2):
        batch = os.posix_spawnp(
            "bash", ["bash", *script], {**inherited, **variables, "SLURM_RESTART_COUNT": str(attempt)}
        )
        save(folder, batch=batch, state="RUNNING")
        code = os.waitstatus_to_exitcode(os.waitpid(batch, 0)[1])
        if load(folder)["restarts"] == attempt:
            break
        save(folder, state="PENDING")
        while not load(folder)["starts"]:
            time.sleep(0.05)
    state = "CANCELLED" if load(folder).get("is_cancelled") else "FAILED" if code else "COMPLETED"
    save(folder, exit_code=f"{max(code, 0)}:{max(-code, 0)}", state=state)


def squeue(_folder, facts, words):
    is_forgotten = facts["forgets"] and facts["state"] not in ("PENDING", "RUNNING")
    if is_forgotten or not is_on_the_asked_cluster(facts, words):
        sys.exit("slurm_load_jobs error: Invalid job id specified")
    fields = {
        "state": facts["state"],
        "reason": facts.get("reason", "None"),
        "nodelist": "n1",
        "restartcnt": facts["restarts"],
    }
    fields["exit_code"] = facts["exit_code"]
    if not is_filtered_out("SQUEUE"):
        columns = (column.split(":") for column in option(words, "--Format").split(","))
        print("".join(f"{fields[name.lower()]}{suffix}" for name, suffix in columns))


def sacct(_folder, facts, words):
    if not facts["has_accounts"]:
        sys.exit("Slurm accounting storage is disabled")
    state = facts.get("state_in_accounts", facts["state"]).replace("CANCELLED", "CANCELLED by 1000")
    if is_on_the_asked_cluster(facts, words):
        print(f"{state}|{facts['exit_code']}|n1")


def scancel(folder, facts, words):
    if is_on_the_asked_cluster(facts, words) and not is_filtered_out("SCANCEL"):
        save(folder, is_cancelled=True)
        if "batch" in facts:
            os.kill(facts["batch"], signal.SIGTERM)
        else:
            save(folder, state="CANCELLED")


def srun(_folder, _facts, words):
    count = option(words, "--ntasks")
    step = {**os.environ, "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": count, "SLURM_STEP_NUM_TASKS": count}
    command = words[words.index("bash") :]
    tasks = {os.posix_spawnp("bash", command, {**step, "SLURM_NODEID": str(node)}) for node in range(int(count))}

    def terminate(*_):
        for task in tasks:
            os.kill(task, signal.SIGTERM)

    signal.signal(signal.SIGTERM, terminate)
    codes = []
    while tasks:
        task, status = os.wait()
        tasks.remove(task)
        if status and not any(codes) and option(words, "--kill-on-bad-exit") == "1":
            terminate()
        codes.append(os.waitstatus_to_exitcode(status))
    sys.exit(max(code if code >= 0 else 128 - code for code in codes))


def scontrol(_folder, _facts, words):
    print(words[-1])


if __name__ == "__main__":
    name, folder, *words = sys.argv[1:]
    globals()[name](Path(folder), load(Path(folder)), words)
