"""Types at `sandbatch debug 1` through a pseudo-terminal, as a person would. The argument is the program."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios


class Session:
    def __init__(self, *command):
        self.master, self.replica = os.openpty()
        self.resize(24, 91)
        self.settings, self.unread = termios.tcgetattr(self.replica), b""
        self.process = subprocess.Popen(
            [sys.argv[1], "debug", "1", *command], stdin=self.replica, stdout=self.replica, stderr=self.replica,
            start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.master], [], [], 120)[0], f"no {text} in {self.unread}"
            self.unread += os.read(self.master, 65536)
        self.unread = self.unread.partition(text)[2]

    def type(self, keys, answer):
        os.write(self.master, keys)
        self.expect(answer)

    def ends_with(self, code):
        assert self.process.wait(120) == code, self.process.returncode
        assert termios.tcgetattr(self.replica) == self.settings, "the terminal was not put back"


with Session() as shell:
    shell.expect(b"sh -c 'cat in/note.txt; exit 3'")
    shell.expect(b"$ ")
    shell.type(b'echo "$(cat in/note.txt) $COLOUR $SANDBATCH_JOB_ID $(stty size)"\r', b"stored red 1 24 91")
    shell.type(b"""python3 -c 'import os, signal, time
signal.signal(signal.SIGWINCH, lambda *_: print("now", *os.get_terminal_size()))
print("waiting", 1 + 1)
while True: time.sleep(0.2)'\r""", b"waiting 2")
    shell.resize(30, 100)
    shell.expect(b"now 100 30")
    shell.type(b"\x03", b"KeyboardInterrupt")
    shell.expect(b"$ ")
    shell.type(b"seq 3000; echo end$((1 + 1))\r", b"2999\r\n3000\r\nend2")  # more than the job's limits.stdout
    shell.type(b"exit 7\r", b"exit")
    shell.ends_with(7)

with Session("--", "sh", "-c", "test -t 0 && echo on $TERM; sleep 600") as command:
    command.expect(b"on vt100")
    command.process.send_signal(signal.SIGTERM)
    command.ends_with(128 + signal.SIGTERM)
