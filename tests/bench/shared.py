#!/usr/bin/python3
"""How fast `isolation: shared` runs small Python jobs, beside hardened Docker and beside no sandbox at all. Needs root.

A time runs from the start of `sandbatch run` to its exit, so it has submitting, starting the sandboxes and durable
results in it.
"""

import argparse
import concurrent.futures
import json
import os
import statistics
import sys
import time
from pathlib import Path

from harness import HARDENED, ROOT, SANDBATCH, Report, docker_host, docker_image, run

AT_ONCE = 4
PANDAS = "import pandas; print(pandas.Series([0, 1]).sum())"
IMPORTS = ["typing", "math", "re", "collections", "itertools", "functools", "heapq", "string"]
PROGRAM = """from typing import List
import math, {module}

def roots_{n}(numbers: List[int]) -> List[int]:
    return [math.isqrt(number + {n}) for number in numbers]

for size in range(1, 9):
    assert len(roots_{n}(list(range(size)))) == size
print(1)
"""
FORK_LOOP = """import gc, os, time
{imports}
gc.freeze()
started = time.monotonic()
for _ in range({count}):
    if not os.fork():
        exec({script!r}, {{"print": str}})
        os._exit(0)
    assert os.wait()[1] == 0
print({count} / (time.monotonic() - started))
"""


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run_shared(home, documents, count, at_once):
    """Returns the seconds taken, once sure that every job printed its answer, and in a forked interpreter."""
    manifest = home.with_suffix(".yaml")
    manifest.write_text("\n---\n".join(json.dumps({**keys, "isolation": "shared"}) for keys in documents))
    taken = seconds(lambda: run(SANDBATCH, "run", "--home", home, "-j", str(at_once), manifest))
    good, reused = map(int, run(
        SANDBATCH, "query", "--csv", "--home", home,
        "SELECT count(*), count(*) FILTER (WHERE start_mode = 'reused') "
        f"FROM (SELECT * FROM results ORDER BY id DESC LIMIT {count}) "
        "WHERE status = 'succeeded' AND stdout = '1' || char(10) "
        "AND id NOT IN (SELECT job_id FROM events WHERE kind = 'preload_unused')").split()[-1].split(","))
    replaced_most = count // 100  # a sandbox is replaced once gVisor has kept too much memory
    if good != count or reused < count - at_once - replaced_most:
        sys.exit(f"of {count} jobs, {good} succeeded as they should and {reused} reused a sandbox")
    return taken


def forks_a_second(home, script, preload, count):
    """The floor: in a sandbox for each CPU, Python forks and runs the script. No job is handed over or recorded."""
    loop = FORK_LOOP.format(imports="\n".join(f"import {name}" for name in preload), count=count, script=script)
    manifest = home.with_suffix(".yaml")
    cpus = os.cpu_count()
    manifest.write_text(json.dumps({"name": "floor", "script": loop, "image": "bench", "isolation": "shared",
                                    "matrix": {"n": list(range(cpus))}}))
    run(SANDBATCH, "run", "--home", home, "-j", str(cpus), manifest)
    return float(run(SANDBATCH, "query", "--csv", "--home", home,
                     "SELECT sum(stdout) FROM results WHERE name = 'floor'").split()[-1])


def against_docker(report, home, tar, script, keys, counts, target):
    theirs_count, count = counts
    with docker_image(tar) as image, concurrent.futures.ThreadPoolExecutor(AT_ONCE) as threads:
        command = [*HARDENED, "--runtime", "runsc", image, "python3", "-c", script]
        run(*command)
        theirs = theirs_count / seconds(lambda: list(threads.map(lambda _: run(*command), range(theirs_count))))
    run(SANDBATCH, "image", "import", "--home", home, "bench", tar)
    run(SANDBATCH, "exec", "--home", home, "--image", "bench", "--", "true")  # which makes the EROFS copy
    floor = forks_a_second(home, script, keys.get("preload", []), count // 8)
    print(f"forking alone: {floor:.1f} a second, {floor / theirs:.1f} times Docker")
    job = {"script": script, "image": "bench", "matrix": {"n": list(range(count))}, **keys}
    ours = count / run_shared(home, [job], count, os.cpu_count())
    report.at_least(f"{count} {home.name} jobs: {ours:.1f} a second against {theirs:.1f}, ratio", ours / theirs, target)


def against_no_sandbox(report, folder, count=160, at_once=2, rounds=5):
    programs = {f"test_{n}.py": PROGRAM.format(n=n, module=IMPORTS[n % len(IMPORTS)]) for n in range(count)}
    for name, text in programs.items():
        (folder / name).write_text(text)
    (folder / "names").write_text("\n".join(str(folder / name) for name in programs))
    (folder / "programs.jsonl").write_text("".join(json.dumps({"code": text}) + "\n" for text in programs.values()))
    ways = {
        "a matrix over files": [{"matrix": {"test": {"glob": "test_*.py"}}, "code": ["${{ matrix.test }}"],
                                 "command": ["python3", "${{ matrix.test }}"]}],
        "rows": [{"matrix": {"test": {"rows": "programs.jsonl"}}, "script": "${{ matrix.test.code }}"}],
        "documents": [{"script": text} for text in programs.values()],
    }
    for way, documents in ways.items():
        jobs = [{**keys, "preload": IMPORTS} for keys in documents]
        times = [(seconds(lambda: run("xargs", "-a", folder / "names", f"-P{at_once}", "-n1", "/usr/bin/python3")),
                  run_shared(folder / "programs", jobs, count, at_once)) for _ in range(rounds)]
        bare, ours = map(statistics.median, zip(*times))
        report.at_most(f"{count} programs as {way}: {ours:.2f} s against {bare:.2f} s with no sandbox, ratio",
                       ours / bare, 1.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["python", "pandas", "programs"], help="python, pandas or programs")
    parser.add_argument("--scale", type=float, default=1, help="of the number of one-line jobs")
    options = parser.parse_args()

    def scaled(*counts):
        return [max(int(count * options.scale), AT_ONCE) for count in counts]

    report = Report()
    with docker_host() as folder:
        python_tar = Path(os.environ["TEST_PYTHON_TAR"])
        if "python" in options.parts:
            against_docker(report, folder / "python", python_tar, "print(1)", {}, scaled(24, 600), 18)
        if "pandas" in options.parts:
            data_tar = python_tar.with_name("data.tar")
            if not data_tar.exists():
                run(ROOT / "packaging/images/data/build.sh", data_tar)
            against_docker(report, folder / "pandas", data_tar, PANDAS, {"preload": ["pandas"]}, scaled(12, 300), 15)
        if "programs" in options.parts:
            against_no_sandbox(report, folder)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
