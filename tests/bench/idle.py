#!/usr/bin/python3
"""An idle worker's CPU time, and its memory and descriptors before and after many jobs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SANDBATCH = os.environ.get("SANDBATCH", Path(__file__).resolve().parents[2] / "build/bin/sandbatch")
# These print enough to fill SQLite's 2 MB page cache, whose filling would otherwise look like a leak.
WARM_UP_JOBS, WARM_UP_LINES = 200, 4000
SETTLING_JOBS = 1000  # the heap grows once more in these, by about 1 MB, though no more of it is in use
MOST_IDLE_SHARE = 0.001
MOST_GROWTH = 1.1


def sandbatch(*arguments, manifest=""):
    return subprocess.run([SANDBATCH, *arguments], input=manifest, text=True, check=True, stdout=subprocess.PIPE).stdout


def run_jobs(count, lines):
    manifest = f"{{command: 'seq {lines}; echo $MATRIX_N >out/n', matrix: {{n: {list(range(count))}}}}}"
    sandbatch("wait", *sandbatch("submit", "-", manifest=manifest).split())


def cpu_ns(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def holdings(pid):
    time.sleep(2)  # the last sandboxes are being removed
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {
        "private memory in KiB": int(status["RssAnon"].split()[0]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "threads": int(status["Threads"]),
    }


def measure(pid, options):
    run_jobs(WARM_UP_JOBS, WARM_UP_LINES)
    run_jobs(SETTLING_JOBS, 1)
    before = holdings(pid)
    run_jobs(options.jobs, 1)
    after = holdings(pid)
    for name in before:
        print(f"{name}: {before[name]} once warm, {after[name]} after {options.jobs} more jobs")

    began_ns = cpu_ns(pid)
    time.sleep(options.seconds)
    used_s = (cpu_ns(pid) - began_ns) / 1e9
    print(f"idle for {options.seconds} s, with a schedule: {used_s * 1e3:.2f} ms of CPU")
    return used_s <= MOST_IDLE_SHARE * options.seconds and all(after[n] <= MOST_GROWTH * before[n] for n in before)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000, help="between the two readings")
    parser.add_argument("--seconds", type=int, default=65, help="the default spans the worker's longest sleep")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SANDBATCH_HOME"] = f"{scratch}/home"
        Path(scratch, "yearly.yaml").write_text("{command: date, schedule: {cron: '@yearly'}}")
        sandbatch("schedule", "add", f"{scratch}/yearly.yaml")
        with subprocess.Popen([SANDBATCH, "work"]) as worker:
            try:
                met = measure(worker.pid, options)
            finally:
                worker.terminate()
    sys.exit(0 if met else "MISSED")


if __name__ == "__main__":
    main()
