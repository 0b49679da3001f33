#!/usr/bin/env python3
"""What one worker and one store sustain when the sandboxes cost nothing: attempts in flight, results a second, and the
worker's memory for each attempt. SIMULATED: kubernetes_simulated.c stands in for kubectl, the cluster and the guest.
Exits with 1 if an attempt is lost, repeated or fails.
"""
import argparse
import contextlib
import fcntl
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, SANDBATCH, Report, run, wait_for

SHARED = ["runtimes/channel/frame.c", "runtimes/channel/cipher.c",
          *(f"jobs/base/{name}.c" for name in "buffer clock error files memory".split())]


def resident_kib(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def measure(folder, width, jobs, report):
    home = folder / f"home-{width}"
    home.mkdir(mode=0o700)
    os.environ["SANDBATCH_HOME"] = str(home)
    (home / "config.yaml").write_text("kubernetes: {context: simulated, runtime_class: none}")
    manifest = folder / "job.yaml"
    manifest.write_text(f"runtime: kubernetes\nimage: python\ncommand: [simulated]\nmatrix: {{n: {list(range(jobs))}}}")
    run(SANDBATCH, "ls")
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(contextlib.closing(sqlite3.connect(home / "sandbatch.db", timeout=60)))
        worker = stack.enter_context(subprocess.Popen([SANDBATCH, "work", "--jobs", str(width)]))
        stack.callback(worker.terminate)
        gate = stack.enter_context(open(os.environ["SIMULATED_GATE"], "w"))
        fcntl.flock(gate, fcntl.LOCK_EX)
        wait_for((home / "run/serving").exists, "the worker starts")
        idle_kib = resident_kib(worker.pid)
        run(SANDBATCH, "submit", manifest)

        def in_flight():
            return sum(" -> " in line and f":{os.fstat(gate.fileno()).st_ino} " in line
                       for line in Path("/proc/locks").read_text().splitlines())

        def last_has_ended():
            time.sleep(0.1)
            return not db.execute("SELECT 1 FROM results WHERE status IN ('queued', 'running') LIMIT 1").fetchone()

        wait_for(lambda: in_flight() == width, f"{width} jobs run at once")
        each_kib = (resident_kib(worker.pid) - idle_kib) / width
        began = time.monotonic()
        gate.close()
        wait_for(last_has_ended, "the queue drains")
        rate = jobs / (time.monotonic() - began)
        good, attempts = db.execute("SELECT sum(status = 'succeeded' AND stdout = ?), count(*) FROM attempts",
                                    ["1\n"]).fetchone()
    print(f"{width:5} in flight: {rate:5.0f} results/s, {each_kib:4.0f} KiB of the worker for each attempt")
    report.at_most(f"attempts lost, repeated or failed at {width} in flight", (jobs - good) + (attempts - good), 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--jobs", type=int, default=3000, help="for each width")
    options = parser.parse_args()
    report = Report()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("cc", "-O2", "-static", "-D_GNU_SOURCE", "-I", ROOT, ROOT / "tests/bench/kubernetes_simulated.c",
            *(ROOT / source for source in SHARED), "-lnettle", "-o", folder / "kubectl")
        os.environ.update(PATH=f"{folder}:{os.environ['PATH']}", SIMULATED_GATE=str(folder / "gate"),
                          KUBECONFIG=os.devnull)
        for width in options.widths:
            measure(folder, width, max(options.jobs, width), report)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
