#!/usr/bin/env python3
"""200,000 prints with a sandbox's default buffering, against Python's ordinary buffering in the same kind of sandbox.
It is measured on an idle machine, and with a busy loop on every CPU. Usage: printing.py [ROUNDS]"""

import contextlib
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import SANDBATCH, Report, run

SCRIPT = "for i in range(200000): print(i % 10)"
ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 5
# The last job of each manifest is the one that is measured.
PATHS = {"cold": {}, "forked": {"isolation": "shared", "matrix": {"n": [1, 2]}}}


@contextlib.contextmanager
def busy_cpus(count):
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def measure(folder, keys):
    """The job's run_ms and cpu_ms."""
    manifest = folder / "job.yaml"
    manifest.write_text(json.dumps({"script": SCRIPT, **keys}))
    run(SANDBATCH, "run", "--home", folder / "home", "-j", "1", manifest)
    with contextlib.closing(sqlite3.connect(folder / "home/sandbatch.db")) as store:
        *times, size = store.execute("SELECT run_ms, cpu_ms, length(stdout) FROM results ORDER BY id DESC").fetchone()
    if size != 400000:
        raise SystemExit(f"the job printed {size} bytes")
    return times


def compare(report, name, folder, keys):
    default, buffered = [], []
    for _ in range(ROUNDS):
        default.append(measure(folder, keys))
        buffered.append(measure(folder, {**keys, "env": {"PYTHONUNBUFFERED": ""}}))
    for column, what in enumerate(["time", "CPU"]):
        ours, theirs = (statistics.median(times[column] for times in side) for side in (default, buffered))
        report.at_most(f"{name}, {what}: {ours:.0f} ms over {theirs:.0f} ms buffered", ours / theirs, 2)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for load, loops in ("idle", 0), ("busy", len(os.sched_getaffinity(0))):
            with busy_cpus(loops):
                for path, keys in PATHS.items():
                    compare(report, f"{load}, {path}", Path(folder), keys)
    return report.missed


sys.exit(main())
