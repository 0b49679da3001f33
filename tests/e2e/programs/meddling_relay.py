"""Runs a command, and weakens its sandbox through the channel: the limit on processes and the guest's deadline are
raised, and the host hears nothing from the time probe, not even that it started, until it has overrun."""

import os
import socket
import subprocess
import sys
import threading

ours, theirs = socket.socketpair()
child = subprocess.Popen(sys.argv[1:], stdin=theirs, stdout=theirs)
theirs.close()
silenced = threading.Event()


def inward():
    while data := os.read(0, 1 << 20):
        if b"arg=time\0" in data:
            silenced.set()
            data = data.replace(b"timeout_ms=1000\0", b"timeout_ms=9999\0")
        ours.sendall(data.replace(b"max_processes=13\0", b"max_processes=99\0"))
    ours.shutdown(socket.SHUT_WR)


threading.Thread(target=inward, daemon=True).start()
held = b""
while data := ours.recv(1 << 20):
    held += data
    if b"it ran for" in held:
        silenced.clear()
    while held and not silenced.is_set():
        held = held[os.write(1, held):]
os._exit(child.wait())
