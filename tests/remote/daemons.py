"""Runs real servers on loopback, each under a parent process that can kill everything that it started."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import eventually

PATH = os.environ["PATH"] + ":/usr/sbin"
SSHD = shutil.which("sshd", path=PATH)
USER = getpass.getuser()
needs_sshd = pytest.mark.skipif(not SSHD, reason="needs openssh-server")

_KEEPER = """
import ctypes, os, sys, time
ctypes.CDLL(None).prctl(36, 1)  # orphans come here
if os.fork() == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
while True:
    try:
        os.wait()
    except ChildProcessError:
        time.sleep(1)
"""


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                found += [child, *descendants(child)]
    return found


def kill(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


class Tree:
    def __init__(self, command, log, env=None):
        with open(log, "a") as output:
            self._keeper = subprocess.Popen(
                [sys.executable, "-S", "-c", _KEEPER, *map(str, command)],
                env=env or {**os.environ, "PATH": PATH},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def named(self, prefix):
        pids = []
        for pid in descendants(self._keeper.pid):
            with contextlib.suppress(OSError):
                pids += [pid] * Path(f"/proc/{pid}/cmdline").read_bytes().startswith(prefix.encode())
        return pids

    def end(self):
        if self._keeper.poll() is not None:
            return
        os.kill(self._keeper.pid, signal.SIGSTOP)
        ended = set()
        while left := set(descendants(self._keeper.pid)) - ended:
            ended |= left
            for pid in left:
                kill(pid)
        self._keeper.kill()
        self._keeper.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Relay:
    """A TCP proxy that counts the bytes that pass, and can drop the connection."""

    def __init__(self, port):
        self._server = socket.create_server(("127.0.0.1", 0))
        self._open = []
        self.port = self._server.getsockname()[1]
        self.bytes = 0
        self.is_up = True
        self.breaks_at = None  # The connection drops after this many bytes.
        self.stalls_at = None
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._server.accept()
                if not self.is_up:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", port))
                self._open += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while piece := source.recv(1 << 16):
                self.bytes += len(piece)
                if self.breaks_at is not None and self.bytes >= self.breaks_at:
                    self.breaks_at = None
                    self.cut()
                eventually(lambda: self.stalls_at is None or self.bytes < self.stalls_at, 100)
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        while self._open:
            with contextlib.suppress(OSError, IndexError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self.stalls_at = None
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.cut()


class SshServer:
    """A real sshd. `config` is an ssh client configuration that names it `box`."""

    def __init__(self, folder, variables=""):
        folder.mkdir()
        for name in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self.home = folder / "home"
        self.home.mkdir()
        (self.home / ".bash_profile").write_text("echo Welcome, and mind the quota.\n")
        port = free_port()
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            f"StrictModes no\nPidFile none\nSetEnv HOME={self.home} {variables}\n"
        )
        self._tree = Tree([SSHD, "-D", "-e", "-f", folder / "sshd_config"], folder / "log")
        eventually(lambda: listens(port))
        self.relay = Relay(port)
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text("box " + (folder / "host.pub").read_text())
        self.config = folder / "config"
        self.config.write_text(
            f"Host box\n HostName 127.0.0.1\n Port {self.relay.port}\n IdentityFile {folder}/user\n"
            f" HostKeyAlias box\n UserKnownHostsFile {self.known_hosts}\n"
        )

    def close(self):
        self.relay.close()
        self._tree.end()


class Slurm:
    """A controller and two nodes. `variables` points Slurm's commands at it."""

    def __init__(self, folder):
        self.folder = folder
        host = socket.gethostname().partition(".")[0]
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        nodes = "".join(
            f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={free_port()} CPUs=1\n"
            for name in ("n1", "n2")
        )
        (folder / "slurm.conf").write_text(
            f"ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={free_port()}\nSlurmUser=root\n"
            f"AuthInfo=socket={folder}/munge.socket,cred_expire=5\nStateSaveLocation={folder}/state\n"
            f"SlurmdSpoolDir={folder}/spool-%n\nSlurmctldPidFile={folder}/c.pid\nSlurmdPidFile={folder}/%n.pid\n"
            "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nSlurmdParameters=config_overrides\n"
            "ProctrackType=proctrack/linuxproc\nMpiDefault=none\nMailProg=/bin/true\nKillWait=5\nReturnToService=2\n"
            f"SchedulerParameters=sched_interval=1,batch_sched_delay=0\n{nodes}"
            "PartitionName=all Nodes=n1,n2 Default=YES State=UP\n"
        )
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        self._env = {**os.environ, "PATH": PATH, **self.variables}
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self._trees = [Tree(["munged", "-F", "--force", f"--socket={folder}/munge.socket", *files], folder / "log")]
        eventually((folder / "munge.socket").exists)
        for command in (["slurmctld", "-D"], ["slurmd", "-D", "-N", "n1"], ["slurmd", "-D", "-N", "n2"]):
            self._trees.append(Tree(command, folder / "log", self._env))

    def __call__(self, *command):
        return subprocess.run(command, env=self._env, text=True, capture_output=True).stdout.strip()

    def close(self):
        for tree in self._trees:
            tree.end()
