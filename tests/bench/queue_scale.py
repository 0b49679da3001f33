#!/usr/bin/env python3
"""The queue at scale: how fast a 100,000-job matrix is queued, and whether a million finished jobs slow anything.

Needs no sandbox, and about 2 GB of disk. Exits with 1 if a target is missed.
"""
import argparse
import contextlib
import http.client
import json
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import run, wait_for

ROOT = Path(__file__).resolve().parents[2]
SANDBATCH = Path(os.environ.get("SANDBATCH", ROOT / "build/bin/sandbatch"))
SIZES = (1000, 1000000)
LEAST_JOBS_PER_S = 10000
MOST_RATIO = 1.5
COMMANDS = ("ls -n 50", "ls -n 50 --status succeeded", "ls -n 50 --name bench", "ls -n 50 --label run=old",
            "ls -n 50 --label kind --label run=old", "ls -n 50 --label absent", "ls -n 50 --scope old",
            "stats --since 1h", "show 500", "runs", "runs last", "ls -n 50 --run 121", "ls -n 50 --run last")
# Every copy is a day old, and only the earliest have the label and the scope that are looked for.
# They are in runs of 100, after the timer's own 120 runs.
COPIED = {"run_id": "121 + (i - 121) / 100", "submitted_ms": "submitted_ms - 86400000",
          "scope": "iif(i < 300, 'old', '')",
          "labels": "json_object('kind', 'bench', 'run', iif(i < 300, 'old', 'later'))"}


def seconds(*command: object, stdin: str = "") -> float:
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in command], text=True, input=stdin, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start


def build_timer(folder: Path) -> Path:
    """Links queue_scale.c with the libraries that the program under test was built from."""
    build = SANDBATCH.resolve().parents[1]
    packages = "sqlite3 yaml-0.1 libarchive jansson libutf8proc nettle libpcre2-8".split()
    libraries = subprocess.check_output(["pkg-config", "--libs", *packages], text=True).split()
    seconds("cc", "-O2", "-D_GNU_SOURCE", "-I", ROOT, "-I", build / "runtimes/generated",
            ROOT / "tests/bench/queue_scale.c", build / "store/libstore.a", build / "jobs/libjobs.a", *libraries,
            "-lcsv", "-ldl", "-lm", "-pthread", "-o", folder / "timer")
    return folder / "timer"


def fill(home: Path, timer: Path, jobs: int) -> None:
    """Copies the rows of one finished job until the store holds that many."""
    if not home.exists():
        seconds(timer, home)
    db = sqlite3.connect(home / "sandbatch.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000; BEGIN")
    first = db.execute("SELECT max(id) + 1 FROM job").fetchone()[0]
    for table, key in (("job", "id"), ("attempt", "job_id"), ("event", "job_id"), ("part", "job_id")):
        names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        values = ", ".join("i" if name == key else COPIED.get(name, f'"{name}"') for name in names)
        db.execute(f"WITH RECURSIVE n (i) AS (SELECT ? UNION ALL SELECT i + 1 FROM n WHERE i < ?), "
                   f"model AS MATERIALIZED (SELECT * FROM {table} WHERE {key} = 1) "
                   f"INSERT INTO {table} SELECT {values} FROM n CROSS JOIN model", (first, jobs))
    db.execute("INSERT INTO run (id, scope, token, submitted_ms, name, sandbox_id, finished_ms, succeeded) "
               "SELECT run_id, '', '', submitted_ms, name, 0, finished_ms, count(*) FROM job WHERE id >= ? "
               "GROUP BY run_id", (first,))
    db.execute("COMMIT")
    db.execute("PRAGMA journal_mode = WAL")
    assert db.execute("SELECT count(*) FROM job WHERE status = 'succeeded'").fetchone()[0] == jobs
    db.close()
    os.sync()


def matrix_rate() -> bool:
    manifest = json.dumps({"script": "print(1)", "matrix": {"a": list(range(1000)), "b": list(range(100))}})
    with tempfile.TemporaryDirectory() as home:
        rate = 100000 / seconds(SANDBATCH, "--home", home, "submit", "-", stdin=manifest)
    print(f"a 100,000-job matrix: {rate:,.0f} jobs a second (target: {LEAST_JOBS_PER_S:,} or more)")
    return rate >= LEAST_JOBS_PER_S


@contextlib.contextmanager
def scraper(home: Path):
    """Starts a server, and gives a function that times one GET /metrics."""
    name, path = f"bench-{time.time_ns()}", home / "bench.sock"
    token = run(SANDBATCH, "--home", home, "token", "add", name, "--role", "read").strip()
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)

    def scrape() -> float:
        start = time.perf_counter()
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"})
        assert b"sandbatch_jobs_finished_total" in connection.getresponse().read()
        return time.perf_counter() - start

    with subprocess.Popen([SANDBATCH, "--home", home, "serve", "--no-worker", "--listen", f"unix:{path}"]) as server:
        try:
            wait_for(lambda: connection.sock.connect_ex(str(path)) == 0, "the server listens")
            yield scrape
        finally:
            connection.close()
            server.terminate()


def scaling(homes: list[Path], timer: Path) -> bool:
    samples: dict[str, tuple[list[float], list[float]]] = {}
    for _ in range(3):
        for side, home in enumerate(homes):
            for step, us in json.loads(subprocess.check_output([timer, home])).items():
                samples.setdefault(f"{step} (call)", ([], []))[side].append(us / 1000)
    for _ in range(30):
        for command in COMMANDS:
            for side, home in enumerate(homes):
                elapsed = seconds(SANDBATCH, "--home", home, *command.split())
                samples.setdefault(command, ([], []))[side].append(elapsed * 1000)
    with scraper(homes[0]) as few, scraper(homes[1]) as many:
        for _ in range(100):
            for side, scrape in enumerate((few, many)):
                samples.setdefault("GET /metrics", ([], []))[side].append(scrape() * 1000)

    print(f"{'median ms, with finished jobs:':40}{SIZES[0]:>10,}{SIZES[1]:>11,}   ratio (target: {MOST_RATIO})")
    held = True
    for name, (few, many) in samples.items():
        ratio = statistics.median(many) / statistics.median(few)
        print(f"{name:40}{statistics.median(few):10.2f}{statistics.median(many):11.2f}{ratio:8.2f}")
        held &= ratio <= MOST_RATIO or not name.startswith(("claim", "ls", "stats", "show", "runs", "GET"))
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the filled stores here, and reuse them")
    parser.add_argument("--fill-only", action="store_true", help="fill the stores, and measure nothing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        timer = build_timer(Path(scratch))
        homes = [(options.keep or Path(scratch)) / str(size) for size in SIZES]
        for home, size in zip(homes, SIZES):
            if not home.exists():
                fill(home, timer, size)
        return 0 if options.fill_only or all([matrix_rate(), scaling(homes, timer)]) else 1


if __name__ == "__main__":
    sys.exit(main())
