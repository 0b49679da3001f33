#!/usr/bin/env python3
"""Whether the live page's requests slow down between a thousand finished jobs and a million.

Needs no sandbox, and about 2 GB of disk. Exits with 1 if the target is missed.
"""
import argparse
import contextlib
import http.client
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run, wait_for
from queue_scale import build_timer, fill

PATHS = ("/", "/page/overview", "/page/overview?since=48h", "/page/overview?until=48h", "/page/jobs/500",
         "/page/jobs/500/output", "/page/search?text=bench", "/page/search?status=failed", "/page/search?run=121")


@contextlib.contextmanager
def page(home):
    """Starts a server, and gives a function that times one request."""
    path = home / "page.sock"
    token = run(SANDBATCH, "--home", home, "token", "add", f"page-{time.time_ns()}", "--role", "read").strip()
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)

    def milliseconds(address):
        start = time.perf_counter()
        connection.request("GET", address, headers={"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        body = reply.read()
        assert reply.status == 200, (address, body)
        return (time.perf_counter() - start) * 1000

    with subprocess.Popen([SANDBATCH, "--home", home, "serve", "--no-worker", "--listen", f"unix:{path}"]) as server:
        try:
            wait_for(lambda: connection.sock.connect_ex(str(path)) == 0, "the server listens")
            yield milliseconds
        finally:
            connection.close()
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000000, help="in the larger store")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the filled stores here, as queue_scale.py does")
    options = parser.parse_args()
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        homes = {size: (options.keep or Path(scratch)) / str(size) for size in (1000, options.jobs)}
        missing = [size for size, home in homes.items() if not home.exists()]
        timer = build_timer(Path(scratch)) if missing else None
        for size in missing:
            fill(homes[size], timer, size)
        with page(homes[1000]) as few, page(homes[options.jobs]) as many:
            for path in PATHS:
                small, large = map(statistics.median, zip(*[(few(path), many(path)) for _ in range(50)]))
                report.at_most(f"GET {path}, {large:.2f} ms at {options.jobs:,} jobs over {small:.2f} ms at 1,000",
                               large / small, 1.5)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
