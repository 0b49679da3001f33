#!/usr/bin/python3
"""Cold starts with `user: root` and with a `workdir` against ordinary ones, on the host and an imported image."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run, test_host

KINDS = {"ordinary": [], "root": ["--user", "root"], "workdir": ["--workdir", "/app"]}


def medians_ms(image, rounds):
    """The kinds take turns, so that all meet the same machine. The first round prepares the image."""
    times = {kind: [] for kind in KINDS}
    for _ in range(rounds + 1):
        for kind, flags in KINDS.items():
            began = time.perf_counter()
            run(SANDBATCH, "exec", "--policy", "standard", "--image", image, *flags, "--", "python3", "-c", "pass")
            times[kind].append((time.perf_counter() - began) * 1e3)
    return {kind: statistics.median(samples[1:]) for kind, samples in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds, report = parser.parse_args().rounds, Report()
    with tempfile.TemporaryDirectory() as scratch, test_host("images.sh", Path(scratch, "images")):
        os.environ["SANDBATCH_HOME"] = f"{scratch}/home"
        run(SANDBATCH, "image", "import", "imported", os.environ["TEST_PYTHON_TAR"])
        for image in "host", "imported":
            found = medians_ms(image, rounds)
            print(f"{image}: " + ", ".join(f"{kind} {ms:.0f} ms" for kind, ms in found.items()))
            for kind in "root", "workdir":
                report.at_most(f"{image}, {kind} / ordinary", found[kind] / found["ordinary"], 1.2)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
