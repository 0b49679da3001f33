#!/usr/bin/env python3
"""What tracing adds to a build and to an import of pandas, from submitting the job to its stored result. With
OLD_SANDBATCH set, a job without a trace is also held against that program. Usage: trace.py [ROUNDS]"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 5
BUILD = """for n in $(seq 8); do
    printf '#include <stdio.h>\\nint f%s(void) { return puts("%s"); }\\n' $n $n >f$n.c && cc -O2 -c f$n.c || exit
done"""
JOBS = {"build": ["sh", "-c", BUILD], "pandas import": ["/usr/bin/python3", "-c", "import pandas"]}


def seconds(folder, program, keys):
    manifest = folder / "job.yaml"
    manifest.write_text(json.dumps(keys))
    home = folder / ("home" if program == SANDBATCH else "old-home")
    started = time.monotonic()
    run(program, "run", "--home", home, "--policy", "standard", manifest)
    return time.monotonic() - started


def compare(report, name, rounds, ours, theirs, target):
    ours(), theirs()  # the first job makes the home and fills the caches
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    mine, base = (statistics.median(side) for side in zip(*pairs))
    report.at_most(f"{name}: {mine * 1000:.0f} ms over {base * 1000:.0f} ms", mine / base, target)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for job, command in JOBS.items():
            compare(report, f"{job}, traced over untraced", ROUNDS,
                    lambda: seconds(folder, SANDBATCH, {"command": command, "trace": True}),
                    lambda: seconds(folder, SANDBATCH, {"command": command}), 1.1)
        traced = run(SANDBATCH, "query", "--home", folder / "home", "--json",
                     "SELECT count(DISTINCT job_id) AS jobs FROM processes")
        if json.loads(traced)["jobs"] != len(JOBS) * (ROUNDS + 1):
            raise SystemExit(f"the wrong jobs have a trace: {traced}")
        if "OLD_SANDBATCH" in os.environ:
            compare(report, "an untraced job, this program over the old", 4 * ROUNDS,
                    lambda: seconds(folder, SANDBATCH, {"command": ["true"]}),
                    lambda: seconds(folder, os.environ["OLD_SANDBATCH"], {"command": ["true"]}), 1.05)
    return report.missed


sys.exit(main())
