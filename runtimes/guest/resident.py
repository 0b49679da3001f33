"""A resident is an interpreter that outlasts its jobs: it forks for each, or as a session runs each itself.

The guest calls it on a line of its own, with a job's stdout, stderr and control socket. From there on the job is handed
over as to any waiting interpreter. When it has ended, the resident reports on the line. resident.c is the other end.
"""

import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List

LINE_FD = 3
PR_SET_DUMPABLE = 4
AT_SECURE = 23
INT_BYTES = 4


def borrow(name: str) -> "Any":
    """Imports a module, and leaves sys.modules as it was."""
    known = set(sys.modules)
    module = __import__(name)
    for added in set(sys.modules) - known:
        del sys.modules[added]
    return module


class Line:
    def __init__(self) -> None:
        sockets = borrow("_socket")
        self.socket = sockets.socket(sockets.AF_UNIX, sockets.SOCK_STREAM, 0, LINE_FD)
        self.socket.settimeout(None)
        self.room = sockets.CMSG_SPACE(3 * INT_BYTES)
        os.set_inheritable(LINE_FD, False)

    def await_call(self) -> "List[int]":
        _, attached, _, _ = self.socket.recvmsg(1, self.room)
        if not attached:
            os._exit(1)
        return list(memoryview(attached[0][2]).cast("i"))

    def report(self, wait_status: int, cpu_s: float, peak_kib: int, alone: bool) -> None:
        numbers = wait_status, int(cpu_s * 1000), peak_kib * 1024, alone
        os.write(LINE_FD, b"".join([number.to_bytes(8, sys.byteorder) for number in numbers]))


def connect(call: "List[int]") -> int:
    """Takes a call's stdout and stderr, and returns its control socket."""
    for fd, target in zip(call, (1, 2)):
        os.dup2(fd, target)
        os.close(fd)
    return call[2]


def threads_lost_in_a_fork() -> "List[str]":
    if len(os.listdir("/proc/self/task")) == 1:
        return []
    if os.fork() == 0:  # OpenBLAS, for one, ends its threads now and starts them again when it needs them
        os._exit(0)
    os.wait()
    names = []
    for task in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{task}/comm", "rb") as comm:
                names += [os.fsdecode(comm.read()).strip()] if int(task) != os.getpid() else []
        except OSError:
            pass
    return [name for name in names if name != "jemalloc_bg_thd"]  # which copes


def check_forkable() -> None:
    """Raises if the preloads hold something that a fork would lack, or that would lead from one job to the next."""
    def refuse(what: str) -> None:
        raise RuntimeError(f"a preload {what}, so the interpreter cannot be forked")

    if threads_lost_in_a_fork():
        refuse("has started a thread")
    for fd in os.listdir("/proc/self/fd"):
        path = "/proc/self/fd/" + fd
        if int(fd) > LINE_FD and os.path.lexists(path) and not stat.S_ISCHR(os.fstat(int(fd)).st_mode):
            refuse("holds " + os.readlink(path) + " open")
    with open("/proc/self/maps", "rb") as maps:
        if b" rw-s " in maps.read():
            refuse("has mapped shared memory")
    if os.listdir("/tmp"):
        refuse("keeps files in /tmp")


def is_alone() -> bool:
    try:
        os.kill(-1, 0)  # everybody but the guest and this process
    except ProcessLookupError:
        return True
    return False


def ancestors_are_untraceable() -> bool:
    """As they are under gVisor."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
            return int(scope.read()) > 0
    except OSError:
        return False


def take_second_uid(uid: int) -> None:
    """Puts this process out of its jobs' reach. protection.h explains."""
    own = os.geteuid()
    with open("/proc/self/auxv", "rb") as vector:
        words = memoryview(vector.read()).cast("L")
    if dict(zip(words[::2], words[1::2])).get(AT_SECURE):  # so libc ignores variables that the job may rely on
        raise OSError("this runsc cannot protect a forking interpreter; one from July 2026 or later can")
    os.setresuid(uid, own, 0)
    os.setresuid(uid, own, uid)  # the capabilities go with root
    sockets = borrow("_socket")
    unconnected = sockets.socket(sockets.AF_UNIX)  # a job could open any other kind of file again, through /proc
    for fd in range(3):
        os.dup2(unconnected.fileno(), fd)
    unconnected.close()


class Forker:
    """It never sees a job, so nothing of one can reach the next through its memory."""

    def __init__(self, second_uids: "List[str]") -> None:
        check_forkable()
        self.line = Line()
        self.usage = {"resource": borrow("resource")}  # os.wait4 imports it each time
        is_safe = second_uids or ancestors_are_untraceable()
        self.native = None if is_safe else borrow("_ctypes")  # which makes each fork dearer
        self.set_traceable(False)
        self.signals = sys.modules["_signal"]
        self.mask = self.signals.pthread_sigmask(self.signals.SIG_BLOCK, self.signals.valid_signals())
        for uid in second_uids:
            take_second_uid(int(uid))

    def set_traceable(self, traceable: bool) -> None:
        """Jobs with the same uids could otherwise write to this process through /proc."""
        if not self.native:
            return
        prctl = self.native.dlsym(self.native.dlopen(None, os.RTLD_NOW), "prctl")
        if self.native.call_function(prctl, (PR_SET_DUMPABLE, int(traceable), 0, 0, 0)) != 0:
            raise OSError("prctl is refused, so the interpreter cannot be kept from its jobs")

    def fork_for_each_call(self, workspace: str) -> int:
        """Returns only in a child, with its control socket."""
        uid = os.geteuid()
        has_second_uid = os.getuid() != uid
        os.chdir("/")  # each job may have a new mount there
        hidden = self.usage.keys() - sys.modules.keys()
        sys.modules.update({name: self.usage[name] for name in hidden})
        while True:
            call = self.line.await_call()
            pid = os.fork()
            if pid == 0:
                break
            for fd in call:
                os.close(fd)
            # If the job kills this process as it ends, its status must still be there for the guest.
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            _, status, usage = os.wait4(pid, 0)
            self.line.report(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, is_alone())

        if has_second_uid:
            os.setresuid(uid, uid, uid)
        os.chdir(workspace)
        os.close(0)  # the flags of an open file would be shared with the next job
        os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
        for name in hidden:
            del sys.modules[name]
        self.line.socket.close()
        os.setsid()
        self.set_traceable(True)
        self.signals.pthread_sigmask(self.signals.SIG_SETMASK, self.mask)
        return connect(call)
