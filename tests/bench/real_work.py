#!/usr/bin/python3
"""What whole jobs cost: work that computes, starts many processes or opens many files. Needs root and two CPUs.

runsc   a shell loop and a build, beside bare runsc at its best: pinned, as batch work, with no quota
host    four jobs, beside no sandbox at all
cpus    how much CPU time a job gets when it wants more than its `cpus`

A time runs from the start of a command to its exit, so it includes starting the sandbox and storing the result. The
ways take turns. Every job has the host's own programs and the default settings, but for a longer timeout.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, run

SOURCE = r"""#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int count_$n(const char *text) { return printf(\"%zu %ld\\n\", strlen(text), atol(text) + $n); }"""
MODULE = "def total(numbers):\n    return sum(numbers) + $n"
TEST = """import json, pathlib, subprocess, tempfile, unittest
import module_$n
class Total(unittest.TestCase):
    def test_sums(self):
        for size in range(2000):
            self.assertEqual(module_$n.total(range(size)), size * (size - 1) // 2 + $n)
    def test_file(self):
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, 'numbers.json')
            path.write_text(json.dumps([1, 2]))
            self.assertEqual(module_$n.total(json.loads(path.read_text())), 3 + $n)"""
# Each is a shell script for an empty folder, and prints "done" if all went well.
WORK = {
    "computing": "python3 -c 'assert sum(n * n % 7 for n in range(30_000_000))'",
    "a repository's tests": f'for n in $(seq 40); do echo "{MODULE}" >module_$n.py; echo "{TEST}" >test_$n.py; done\n'
                            "python3 -B -m unittest --quiet",
    "a build": f'for n in $(seq 15); do printf "%s\\n" "{SOURCE}" >$n.c; cc -O2 -c $n.c; done',
    "a shell loop": "for n in $(seq 150); do echo $n | sed s/1/2/ >/dev/null; done",
}
# As a job has it. Loading the locale is much of a small program's work.
ENVIRONMENT = ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"]
GREEDY = "for n in 1 2 3 4; do timeout 2 sh -c 'while :; do :; done' & done; wait"


def script(work):
    return f"set -e\n{work}\necho done"


def in_sandbatch(folder, work, cpus=1):
    manifest = Path(tempfile.mkdtemp(dir=folder), "job.yaml")
    manifest.write_text(json.dumps({"command": ["sh", "-c", script(work)], "limits": {"timeout": "2m", "cpus": cpus}}))
    return [SANDBATCH, "run", "--home", folder / "home", "--policy", "standard", manifest]


def on_the_host(folder, work):
    return ["env", "-i", *ENVIRONMENT, "sh", "-c", f'cd "$(mktemp -d -p {folder})"\n{script(work)}']


def in_bare_runsc(folder, work, cpus):
    """On the host's root, which runsc caches, with no cgroup."""
    bundle = Path(tempfile.mkdtemp(dir=folder))
    process = {"user": {"uid": 1000, "gid": 1000}, "args": ["sh", "-c", script(work)], "env": ENVIRONMENT,
               "cwd": "/tmp"}
    namespaces = [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]
    (bundle / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.2", "process": process, "root": {"path": "/", "readonly": True},
        "mounts": [{"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"}], "linux": {"namespaces": namespaces}}))
    pinned = ",".join(map(str, sorted(os.sched_getaffinity(0))[-cpus:]))
    return ["taskset", "-c", pinned, "chrt", "-b", "0", os.environ.get("SANDBATCH_RUNSC", "runsc"),
            f"--root={bundle}/state", "--network=none", "--overlay2=none", "--ignore-cgroups", "run",
            f"--bundle={bundle}", f"bench-{os.getpid()}"]


def seconds(command):
    started = time.perf_counter()
    output = run(*command)
    if output != "done\n":
        sys.exit(f"{command} printed {output!r}")
    return time.perf_counter() - started


def medians(rounds, *commands):
    times = [[seconds(command) for command in commands] for _ in range(rounds)]
    return map(statistics.median, zip(*times))


def runsc(folder, report, rounds):
    for name in "a shell loop", "a build":
        for cpus in 1, 2:
            ours, bare = medians(rounds, in_sandbatch(folder, WORK[name], cpus),
                                 in_bare_runsc(folder, WORK[name], cpus))
            report.at_most(f"{name}, cpus: {cpus}: {ours:.2f} s against {bare:.2f} s in bare runsc, ratio",
                           ours / bare, 1.15)


def host(folder, report, rounds):
    for name, work in WORK.items():
        ours, bare = medians(rounds, in_sandbatch(folder, work), on_the_host(folder, work))
        print(f"{name}: {ours:.2f} s against {bare:.2f} s with no sandbox, ratio: {ours / bare:.1f}", flush=True)


def cpus(folder, report, rounds):
    for limit in 0.5, 1, 1.5, 2:
        seconds(in_sandbatch(folder, GREEDY, limit))
        used = float(run(SANDBATCH, "query", "--csv", "--home", folder / "home",
                         "SELECT 1.0 * cpu_ms / run_ms FROM results ORDER BY id DESC LIMIT 1").split()[-1])
        report.at_most(f"CPUs used, over cpus: {limit}", used / limit, 1.1)
        report.at_least("the same", used / limit, 0.85)


def main():
    parts = {part.__name__: part for part in (runsc, host, cpus)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    report = Report()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds(in_sandbatch(folder, "true"))  # which makes the home
        for part in options.parts:
            parts[part](folder, report, options.rounds)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
