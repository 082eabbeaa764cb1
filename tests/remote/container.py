"""Runs a pod's command as Docker would: python container.py DISK MOUNTS_AS_JSON COMMAND...

It gets processes of its own, and the empty folder DISK as its root. Of this machine it sees only the system's programs,
read-only, and the mounts. So whatever the code under test gathers or deletes there, it cannot reach a real file.
"""

import ctypes
import json
import os
import signal
import sys
import time

LIBC = ctypes.CDLL(None, use_errno=True)
NEW_MOUNTS, NEW_USERS, NEW_PIDS = 0x20000, 0x10000000, 0x20000000
READ_ONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = 1, 32, 4096, 16384, 1 << 18
PIVOT_ROOT, DETACH = 155, 2
SYSTEM = ["/bin", "/sbin", "/lib", "/lib64", "/etc", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec"]


def check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount(source, target, flags, kind=None):
    check(LIBC.mount(source.encode(), target.encode(), kind, ctypes.c_ulong(flags), None))


def bind(source, target, is_writable):
    os.makedirs(target, exist_ok=True)
    mount(source, target, BIND | RECURSIVE)
    if not is_writable:
        locked = os.statvfs(source).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        mount("", target, REMOUNT | BIND | READ_ONLY | locked)


def unshare():
    user, group = os.getuid(), os.getgid()
    check(LIBC.unshare(NEW_MOUNTS | NEW_PIDS | (NEW_USERS if user else 0)))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"} if user else {}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    mount("", "/", RECURSIVE | PRIVATE)


def enter(disk, mounts):
    mount(disk, disk, BIND)
    for path in filter(os.path.exists, SYSTEM):
        bind(path, disk + path, is_writable=False)
    for target, source in {"/dev": "/dev", **mounts}.items():
        bind(source, disk + target, is_writable=True)
    for name in ("proc", "root", "run", "tmp"):
        os.makedirs(f"{disk}/{name}", exist_ok=True)
    mount("proc", f"{disk}/proc", 0, b"proc")
    os.chdir(disk)
    check(LIBC.syscall(PIVOT_ROOT, b".", b"."))
    check(LIBC.umount2(b".", DETACH))
    os.chdir("/")


def run_for_ever(command):
    """Restarts the command whenever it exits, as RunPod restarts a container."""
    signal.signal(signal.SIGTERM, lambda *_: os.kill(first, signal.SIGTERM))
    while True:
        if (first := os.fork()) == 0:
            os.execv("/usr/bin/env", ["env", *command])
        while os.wait()[0] != first:
            pass
        time.sleep(1)


if __name__ == "__main__":
    unshare()
    if os.fork() != 0:
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    enter(sys.argv[1], json.loads(sys.argv[2]))
    if sys.argv[3:]:
        run_for_ever(sys.argv[3:])
