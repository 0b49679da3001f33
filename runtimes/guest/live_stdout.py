"""Makes sys.stdout as prompt as an unbuffered stream, and nearly as fast as a buffered one.

An unbuffered print costs two system calls, which under gVisor is ten times the print itself. A buffered one is lost if
the script is killed. So each write goes out at once, until a script writes faster than anyone could read. Then writes
are buffered for BATCH_S at a time, and a short-lived thread flushes them.

Sandboxes set PYTHONUNBUFFERED=auto, which a Python that never loads this file takes for 1.
"""

import _thread
import io
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# A script has credit for this many unbuffered writes, and regains it at this rate. Each costs about 0.2 ms.
CREDIT_MAX = 100
CREDIT_PER_S = 200
BATCH_S = 0.05
BATCH_BYTES = 8192
# These end the process, or let something else write to its stdout. subprocess calls `pipe` before it starts a child.
FLUSH_BEFORE = "_exit abort kill killpg execv execve system posix_spawn posix_spawnp pipe dup2 write".split()
# Taken now, because a script may replace them, as gevent and freezegun do.
now, start_thread = time.monotonic, _thread.start_new_thread


class FlushFirst:
    """Stands in for a function of os. Like that function, it can be pickled, and a class does not bind it."""

    def __init__(self, name: str, flush: "Callable[[], None]") -> None:
        self.__name__, self.__module__, self.__wrapped__, self.flush = name, "os", getattr(os, name), flush

    def __call__(self, *arguments: object, **keywords: object) -> object:
        self.flush()
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.__name__


class LiveBuffer:
    """Hides a BufferedWriter's `write` and `flush` behind its own. A batch waits in `pending` and not in the
    BufferedWriter, whose lock reads the clock at each write. That is a system call in a sandbox's first second."""

    def __init__(self, raw: "Any") -> None:
        self.raw, self.buffer, self.pending = raw, io.BufferedWriter(raw), bytearray()
        self.write_buffered, self.flush_buffered = self.buffer.write, self.buffer.flush
        vars(self.buffer).update(write=self.write, flush=self.flush)
        self.credit, self.credited_at = float(CREDIT_MAX), now()
        self.has_batched = self.exiting = False
        self.reset()

    def reset(self) -> None:
        self.batching, self.timer = _thread.allocate_lock(), _thread.allocate_lock()
        self.flushing = getattr(_thread, "RLock")()
        self.timer.acquire()
        self.in_batch = False

    def write(self, data: "Any") -> int:
        if self.in_batch and type(data) is bytes and len(data) < BATCH_BYTES:
            self.pending += data
            if not self.in_batch or len(self.pending) >= BATCH_BYTES:  # the timer may have ended it meanwhile
                self.flush()
            return len(data)
        self.flush()
        size: int = self.raw.write(data) or 0
        if size < memoryview(data).nbytes:
            size += self.write_buffered(memoryview(data).cast("B")[size:])
            self.flush_buffered()
        moment = now()
        self.credit = min(self.credit + (moment - self.credited_at) * CREDIT_PER_S, CREDIT_MAX) - 1
        self.credited_at = moment
        if self.credit < 0 and not self.exiting and self.batching.acquire(False):
            self.begin_batch()
        return size

    def flush(self) -> None:
        if self.has_batched:
            with self.flushing:
                batch = self.pending[:]
                del self.pending[:len(batch)]
                self.write_buffered(batch)
        self.flush_buffered()

    def try_flush(self) -> None:
        try:
            self.flush()
        except (OSError, RuntimeError, ValueError):
            pass  # the script's next write meets the same error

    def begin_batch(self) -> None:
        if not self.has_batched:
            self.has_batched = True
            vars(os).update({name: FlushFirst(name, self.try_flush) for name in FLUSH_BEFORE if hasattr(os, name)})
            os.register_at_fork(before=self.end_batch, after_in_child=self.reset)
            __import__("atexit").register(self.at_exit)
        self.in_batch = True
        try:
            start_thread(self.time_batch, ())
        except RuntimeError:  # the job is at its limit of processes
            self.credit = CREDIT_MAX
            self.reset()

    def time_batch(self) -> None:
        self.timer.acquire(True, BATCH_S)
        self.in_batch = False
        self.try_flush()
        self.batching.release()

    def end_batch(self) -> None:
        if self.batching.locked() and self.timer.locked():
            self.timer.release()
        with self.batching:
            pass

    def at_exit(self) -> None:
        self.exiting = True
        self.end_batch()


def asks_for_unbuffered() -> bool:
    command = getattr(sys, "orig_argv", [])
    options = command[1:len(command) - len(sys.argv) + 1]
    return any(word[:1] == "-" and "u" in word.partition("c")[0].partition("m")[0] for word in options
               if word[1:2] not in "-WX")


def install(stream: "Any") -> None:
    """Changes an unbuffered text stream in place, unless the job has chosen how to buffer."""
    if os.environ.get("PYTHONUNBUFFERED") != "auto" or asks_for_unbuffered():
        return
    if type(getattr(stream, "buffer", None)) is io.FileIO:
        stream.__init__(LiveBuffer(stream.buffer).buffer, stream.encoding, stream.errors, "\n", write_through=True)
