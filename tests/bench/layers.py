#!/usr/bin/python3
"""How long a job takes with a stored `setup.apt` or a built image, against the same job with neither."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run, test_host

MANIFESTS = {
    "host": "",
    "host with apt": "setup: {apt: ./tool.deb}",
    "image": "image: base",
    "image with apt": "image: base\nsetup: {apt: ./tool.deb}",
    "built image": "image: {build: context}",
    "named built image": "image: built",
}
DOCKERFILE = "FROM base\nENV A=1\nWORKDIR /app\nCOPY . .\nRUN echo one >one\nRUN echo two >two\n"


def prepare(folder):
    control = folder / "tool/DEBIAN/control"
    control.parent.mkdir(parents=True, mode=0o755)
    control.write_text("Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: sample\n")
    (folder / "tool/usr/share/tool").mkdir(parents=True)
    (folder / "context").mkdir()
    for i in range(20):
        (folder / f"tool/usr/share/tool/{i}").write_text("x" * 4096)
        (folder / f"context/{i}").write_text("x" * 4096)
    (folder / "context/Dockerfile").write_text(DOCKERFILE)
    run("dpkg-deb", "--root-owner-group", "--build", folder / "tool", folder / "tool.deb")
    run(SANDBATCH, "image", "import", "base", os.environ["TEST_APT_TAR"])
    run(SANDBATCH, "image", "build", "built", folder / "context")
    for name, text in MANIFESTS.items():
        (folder / f"{name}.yaml").write_text("script: print(1)\nname: job\n" + text)
        run(SANDBATCH, "run", "-q", folder / f"{name}.yaml")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    rounds, report = parser.parse_args().rounds, Report()
    times = {name: [] for name in MANIFESTS}
    with tempfile.TemporaryDirectory() as scratch, test_host("apt.sh", Path(scratch, "apt")):
        os.environ["SANDBATCH_HOME"] = f"{scratch}/home"
        prepare(Path(scratch))
        for _ in range(rounds):  # they take turns, so that all meet the same machine
            for name, samples in times.items():
                began = time.perf_counter()
                run(SANDBATCH, "run", "-q", f"{scratch}/{name}.yaml")
                samples.append((time.perf_counter() - began) * 1e3)
    median = {name: statistics.median(samples) for name, samples in times.items()}
    print(", ".join(f"{name}: {ms:.0f} ms" for name, ms in median.items()))
    report.at_most("host with apt / host", median["host with apt"] / median["host"], 1.2)
    for name in ("image with apt", "built image", "named built image"):
        report.at_most(f"{name} / image", median[name] / median["image"], 1.2)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
