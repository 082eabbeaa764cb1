"""The mock RunPod's pod: a real container that runs exactly what its request specifies."""

import dataclasses
import functools
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from daemons import SSHD, USER, Tree, free_port, kill, listens
from support import eventually

CONTAINER = [sys.executable, "-S", str(Path(__file__).with_name("container.py"))]
SERVER = ["sh", "-c", "sleep 9999", "server"]  # This is every image's entrypoint. It ignores its arguments.
ACTIONS = {"EXITED": ["start"], "ERROR": ["start"], "RUNNING": ["stop", "restart"], "PROVISIONING": ["stop"]}


@functools.cache
def _can_make_containers():
    with tempfile.TemporaryDirectory() as disk:
        return subprocess.run([*CONTAINER, disk, "{}"], capture_output=True).returncode == 0


needs_containers = pytest.mark.skipif(
    not (SSHD and _can_make_containers()), reason="needs openssh-server, and root or user namespaces"
)


@dataclasses.dataclass
class Host:
    cuda: tuple = (13, 0)
    has_public_address: bool = True
    has_free_gpus: bool = True
    is_broken: bool = False


class Pod:
    """`halted_at` is when its billing ended. It sees `cloud.shared` as /run/shared."""

    def __init__(self, cloud, request, host=None):
        self.id = f"pod{len(cloud.pods)}"
        self.request, self.host = request, host or Host()
        self.key = f"rpa_Of{self.id}0123456789Key0123456789"
        self.gpus = request["gpu"].get("count", 1)
        self.cost = cloud.prices[request["gpu"]["id"]] * self.gpus * cloud.surcharge
        self.deadline = int(request["env"].get("STALLWATCH_DEADLINE", 0))
        self.made_at = time.time()
        self.halted_at = self.tree = self.port = None
        self.status = "PROVISIONING"
        self.mounts = request.get("mounts", {})
        self.disk = cloud.folder / self.id / "disk"
        self.volume = cloud.network_volume if "network" in self.mounts else cloud.volumes / self.id
        self._cloud = cloud

    @property
    def site(self):
        """Returns the path on this machine of the pod's run folder."""
        folder = Path(self.request["env"]["STALLWATCH_FOLDER"])
        return self.volume / folder.name if self.mounts else self.disk / folder.relative_to("/")

    def _command(self):
        try:
            given = json.loads(self.request["args"])
        except ValueError:
            given = {"cmd": shlex.split(self.request["args"])}
        return [*(given.get("entrypoint") or SERVER), *given["cmd"]]

    def _install(self, name, line):
        path = self.disk / "usr/local/bin" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\nexec {line}\n")
        path.chmod(0o755)

    def boot(self):
        cloud, self.halted_at = self._cloud, None
        if self.host.is_broken or self.host.cuda < cloud.cuda_of_image:
            self.status = "ERROR"
            return
        self.port = free_port()
        # This stands for the mapping of port 22.
        self._install("sshd", f'{SSHD} -o ListenAddress=127.0.0.1:{self.port} -o SetEnv=HOME=/root "$@"')
        self._install("runpodctl", f'curl -s -X POST -H "Authorization: Bearer $RUNPOD_API_KEY" {cloud.url}/ctl/$2/$3')
        shutil.copy(cloud.certificate, self.disk / "usr/local/authority.pem")
        mounts = {"/run/shared": str(cloud.shared)}
        for mount in self.mounts.get("network") or self.mounts.values():
            self.volume.mkdir(exist_ok=True)
            mounts[mount["path"]] = str(self.volume)
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/root", "CURL_CA_BUNDLE": "/usr/local/authority.pem"}
        env |= {"OF_THE_IMAGE": "yes", **self.request["env"], "RUNPOD_POD_ID": self.id, "RUNPOD_API_KEY": self.key}
        command = [*cloud.enter, *CONTAINER, self.disk, json.dumps(mounts), *cloud.wrapper, *self._command()]
        self.tree = Tree(command, self.disk.with_name("log"), env)
        self.status = "RUNNING"

    def halt(self, status):
        """Stops the pod without warning, because RunPod promises none."""
        if self.tree:
            self.tree.end()
        shutil.rmtree(self.disk, ignore_errors=True)
        if status == "TERMINATED" and "network" not in self.mounts:
            shutil.rmtree(self.volume, ignore_errors=True)
        if status != "ERROR":
            self.halted_at = self.halted_at or time.time()
        self.status = status

    def warn_of_stop(self):
        (_, first) = self.tree.named("\0".join(CONTAINER))
        os.kill(first, signal.SIGTERM)

    def drop_link(self):
        for pid in self.tree.named(f"sshd: {USER}") if self.tree else []:
            kill(pid)

    def backdate(self, *marks):
        """Makes the watchdog's timestamps an hour old, so that a test need not wait."""
        eventually((self.site / marks[0]).exists)
        for path in filter(Path.exists, (self.site / mark for mark in marks)):
            os.utime(path, (time.time() - 3600,) * 2)

    def reach_deadline(self):
        (self.site / "deadline").write_text(str(int(time.time())))

    def describe(self):
        is_open = self.status == "RUNNING" and "22/tcp" in self.request["ports"] and self.host.has_public_address
        # The address may come well after the pod runs, or before its sshd does.
        is_open = is_open and (self.request["cloud"] == "COMMUNITY" or listens(self.port))
        direct = {"host": "127.0.0.1", "port": self.port, "username": USER, "command": "ssh"} if is_open else None
        return {
            **{name: value for name, value in self.request.items() if name not in ("startSsh", "dataCenterIds")},
            **dict.fromkeys(["registry", "dataCenterId", "cudaVersion", "template", "runtime", "startedAt"]),
            "id": self.id,
            "status": self.status,
            "actions": [*ACTIONS[self.status], "terminate"],
            "mounts": self.mounts,
            "ssh": {"proxy": None, "direct": direct},
            "cost": 0 if self.status == "EXITED" else self.cost,
            "locked": False,
            "createdAt": "2026-01-01T00:00:00Z",
            "globalNetworking": {"enabled": False},
        }
