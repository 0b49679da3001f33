#!/usr/bin/python3
"""A job over a large mount against one over a small mount, and a large input submitted again against the first time."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run

ROUNDS = 9


def seconds(*command):
    began = time.monotonic()
    run(SANDBATCH, *command)
    return time.monotonic() - began


def mounts(folder, report):
    """Each folder has 100 files. They are sparse, as no byte of them is read."""
    times = {"small": [], "large": []}
    for name, size in (("small", 10**7), ("large", 10**10)):
        (folder / name).mkdir()
        for i in range(100):
            with open(folder / name / str(i), "wb") as file:
                file.truncate(size // 100)
        (folder / f"{name}.yaml").write_text(f"{{command: [ls, in/{name}/0], inputs: [{{path: {name}, mount: true}}]}}")
    for _ in range(ROUNDS + 1):
        for name, samples in times.items():
            samples.append(seconds("run", "--allow-path", folder / name, folder / f"{name}.yaml"))
    small, large = (statistics.median(samples[1:]) for samples in times.values())
    report.at_most("a job over 10 GB / over 10 MB", large / small, 1.2)


def stored_once(folder, report):
    def home_bytes():
        return int(run("du", "--bytes", "--summarize", os.environ["SANDBATCH_HOME"]).split()[0])

    (folder / "big.csv").write_text("2026-12-25,north,widget,17,249.50,delivered\n" * 4_500_000)
    spent = []
    for version in (1, 1, 2):
        (folder / "job.yaml").write_text(f"{{script: 'print({version})', inputs: [big.csv]}}")
        before = home_bytes()
        spent.append((seconds("submit", folder / "job.yaml"), home_bytes() - before))
    report.at_most("time to submit 200 MB again / first", spent[1][0] / spent[0][0], 0.2)
    print(f"the same after a change of the code, when the whole pack is hashed anew: {spent[2][0] / spent[0][0]:.2f}")
    report.at_most("space for both / first", (spent[1][1] + spent[2][1]) / spent[0][1], 0.01)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["SANDBATCH_HOME"] = str(folder / "home")
        mounts(folder, report)
        stored_once(folder, report)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
