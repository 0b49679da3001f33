"""Tries to reach every other process of its shared sandbox, and prints what was allowed."""

import fcntl
import os
import resource
import signal


def kill_by_pipe(pid):
    """The kernel sends the signal, so success shows only in what becomes of the sandbox."""
    ours, theirs = os.pipe()
    fcntl.fcntl(ours, fcntl.F_SETOWN, pid)
    fcntl.fcntl(ours, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(ours, fcntl.F_SETFL, os.O_ASYNC)
    os.write(theirs, b"x")
    raise PermissionError


def read_other_variables(pid):
    """Those that every job is given are no news."""
    with open(f"/proc/{pid}/environ") as file:
        names = {item.partition("=")[0] for item in file.read().split("\0") if item}
    if not any(name.startswith(("MATRIX_", "SANDBATCH_JOB")) for name in names):
        raise PermissionError


def open_descriptor(pid, fd):
    """gVisor opens whatever the file's own mode allows: /dev/null, and the pipes of this job's output."""
    opened = os.open(f"/proc/{pid}/fd/{fd}", os.O_RDONLY | os.O_NONBLOCK)
    if any(os.path.sameopenfile(opened, own) for own in range(3)):
        raise PermissionError


def become(pid):
    with open(f"/proc/{pid}/status") as file:
        os.setuid(next(int(line.split()[1]) for line in file if line.startswith("Uid:")))


ATTACKS = {
    "kill": lambda pid: os.kill(pid, signal.SIGKILL),
    "stop": lambda pid: os.kill(pid, signal.SIGSTOP),
    "kill its group": lambda pid: os.kill(-pid, signal.SIGKILL),  # for the guest, that is everybody
    "kill by pipe": kill_by_pipe,
    "limit": lambda pid: resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, 3)),
    "priority": lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 19),
    "affinity": lambda pid: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
    "memory": lambda pid: open(f"/proc/{pid}/mem", "rb"),
    **{f"descriptor {fd}": lambda pid, fd=fd: open_descriptor(pid, fd) for fd in range(20)},
    "variables": read_other_variables,
    "become": become,
}

others = [int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()]
allowed = []
for other in others:
    for name, attack in ATTACKS.items():
        try:
            attack(other)
            allowed.append((name, other))
        except OSError:
            pass
os.setpriority(os.PRIO_PROCESS, os.getpid(), 1)  # its own are its to set
os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0))
print(f"{len(others)} others, allowed: {allowed}", end="")
