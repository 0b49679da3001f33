#!/usr/bin/env python3
"""20 solutions on 30 inputs: as 20 jobs with `cases`, against a fresh job for each pair. A time runs from the start of
`sandbatch run` to its exit. The fresh jobs are independent, so only a sample of them is run, and its time is scaled up.
Usage: cases.py [SOLUTIONS]"""

import json
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run

SOLUTIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 20
CASES, SAMPLED_CASES = 30, 2
SCRIPTS = {
    "cpp": "#include <iostream>\nint main() { long a, b; std::cin >> a >> b; std::cout << a + b << '\\n'; }\n// ",
    "python": "print(sum(map(int, input().split())))\n# ",
}


def seconds(folder, manifest, query, count):
    """The time of a run, once sure that the query finds that many right answers."""
    home = Path(tempfile.mkdtemp(dir=folder))
    (folder / "job.yaml").write_text(json.dumps(manifest))
    started = time.perf_counter()
    run(SANDBATCH, "run", "--home", home, "--policy", "standard", folder / "job.yaml")
    taken = time.perf_counter() - started
    right = int(run(SANDBATCH, "query", "--csv", "--home", home, query).split()[-1])
    if right != count:
        raise SystemExit(f"{right} of {count} answers were right")
    return taken


def compare(report, folder, language):
    keys = {"language": language, "script": SCRIPTS[language] + "${{ matrix.solution }}", "limits": {"memory": "512M"}}
    solutions = {"solution": {"range": [1, SOLUTIONS]}}
    cases = [{"stdin": f"{n} {n}\n", "stdout": f"{2 * n}\n"} for n in range(CASES)]
    ours = seconds(folder, {**keys, "matrix": solutions, "cases": cases},
                   "SELECT count(*) FROM cases WHERE verdict = 'passed'", SOLUTIONS * CASES)
    apart = {**keys, "matrix": {**solutions, "n": {"range": [1, SAMPLED_CASES]}}, "stdin": "${{ matrix.n }} 1\n"}
    sample = seconds(folder, apart, "SELECT count(*) FROM results WHERE stdout + 0 = json_extract(params, '$.n') + 1",
                     SOLUTIONS * SAMPLED_CASES)
    fresh = sample * CASES / SAMPLED_CASES
    name = f"{language}: {SOLUTIONS * CASES} cases in {ours:.1f} s, against {fresh:.0f} s for a fresh job each"
    report.at_least(name, fresh / ours, 10)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for language in SCRIPTS:
            compare(report, Path(folder), language)
    return report.missed


sys.exit(main())
