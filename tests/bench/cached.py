#!/usr/bin/python3
"""How much faster a wholly cached run is than running the same jobs with `isolation: shared`. Needs root and runsc."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    count = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as folder:
        home, manifest = Path(folder, "home"), Path(folder, "job.yaml")
        manifest.write_text(json.dumps({"script": "print(1)", "matrix": {"n": list(range(count))}, "cache": True,
                                        "isolation": "shared"}))

        def seconds(*flags):
            started = time.perf_counter()
            run(SANDBATCH, "run", "--home", home, *flags, manifest)
            return time.perf_counter() - started

        shared = seconds("--no-cache")
        cached = statistics.median(seconds() for _ in range(5))
        hits = run(SANDBATCH, "query", "--csv", "--home", home, "SELECT count(cached_from) FROM results").split()[-1]
        if int(hits) != 5 * count:
            sys.exit(f"only {hits} of {5 * count} jobs were cached")
    report = Report()
    report.at_least(f"{count} jobs: {cached:.3f} s cached against {shared:.2f} s shared, ratio", shared / cached, 20)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
