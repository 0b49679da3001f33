#!/usr/bin/python3
"""Latency and throughput of every start mode, beside what users do today, on the same image. Needs root.

A time runs from the start of a command to its exit, when sandbatch's result is durable. The ways take turns, so that
a slow spell hits them all, and each starts on a quiet machine with its pool full.
"""

import argparse
import concurrent.futures
import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from harness import HARDENED, ROOT, SANDBATCH, Report, docker_host, docker_image, p50_p95, pool_is_full, run, wait_for

SCRIPTS = {"python": "print(1)", "pandas": "import pandas; print(pandas.Series([0, 1]).sum())"}
WORK = {"echo": ["echo", "1"], **{name: ["python3", "-c", script] for name, script in SCRIPTS.items()}}
STRINGS = {"string": "python3 -c 'print(1)'"}
AT_ONCE = 4
WARM = 2


class Bench:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.pools, self.count = folder, stack, {}, 0
        self.images = {}

    def tar(self, work):
        python_tar = Path(os.environ["TEST_PYTHON_TAR"])
        if work != "pandas":
            return python_tar
        data_tar = python_tar.with_name("data.tar")
        if not data_tar.exists():
            run(ROOT / "packaging/images/data/build.sh", data_tar)
        return data_tar

    def docker(self, work, runtime):
        if self.tar(work) not in self.images:
            self.images[self.tar(work)] = self.stack.enter_context(docker_image(self.tar(work)))
        return [*HARDENED, "--runtime", runtime, self.images[self.tar(work)], *WORK[work]]

    def docker_exec(self):
        *start, image = self.docker("python", "runsc")[:-len(WORK["python"])]
        container = run(*start, "--detach", image, "sleep", "infinity").strip()
        self.stack.callback(run, "docker", "rm", "--force", container)
        return ["docker", "exec", container, *WORK["python"]]

    def bare_runsc(self):
        """The last word is the sandbox's name."""
        bundle = self.folder / "bundle"
        (bundle / "root").mkdir(parents=True, exist_ok=True)
        run("tar", "-xf", self.tar("python"), "-C", bundle / "root")
        process = {"user": {"uid": 1000, "gid": 1000}, "args": WORK["python"], "env": ["PATH=/usr/bin"], "cwd": "/"}
        namespaces = [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")]
        (bundle / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2", "process": process, "root": {"path": "root", "readonly": True},
            "linux": {"namespaces": namespaces}}))
        return [os.environ.get("SANDBATCH_RUNSC", "runsc"), f"--root={bundle}/state", "--network=none", "run",
                f"--bundle={bundle}", f"bench-{os.getpid()}"]

    def home(self, name, work):
        home = self.folder / f"{name}-{Path(self.tar(work)).stem}"
        if not home.exists():
            run(SANDBATCH, "image", "import", "--home", home, "bench", self.tar(work))
            (home / "policies").mkdir(exist_ok=True)
            (home / "policies/snapshots.yaml").write_text("extends: strict\nsnapshots: true\n")
        return home

    def ours(self, work, home="cold", **keys):
        self.count += 1
        manifest = self.folder / f"job{self.count}.yaml"
        job = {"script": SCRIPTS[work]} if work in SCRIPTS else {"command": STRINGS.get(work) or WORK[work]}
        manifest.write_text(json.dumps({**job, "image": "bench", **keys}))
        return [SANDBATCH, "run", "--home", self.home(home, work), manifest]

    def warm(self, work, **keys):
        home = self.home("warm", work)
        if home not in self.pools:
            worker = subprocess.Popen([SANDBATCH, "work", "--home", home, "--warm", str(WARM)],
                                      stderr=subprocess.DEVNULL)
            self.stack.callback(lambda: (worker.terminate(), worker.wait()))
            wait_for((home / "run/serving").exists, "the worker starts")
        command = self.ours(work, "warm", **keys)
        run(*command)
        self.pools.setdefault(home, set()).add(json.dumps(keys))
        return command

    def settle(self):
        for home, profiles in self.pools.items():
            wait_for(lambda: pool_is_full(home, WARM * len(profiles)), "the pool fills")
        time.sleep(0.1)


def check_start_mode(command, mode, count):
    """The last `count` jobs really succeeded in that mode."""
    rows = run(SANDBATCH, "query", "--csv", *command[2:4],
               f"SELECT count(*) FROM (SELECT * FROM results ORDER BY id DESC LIMIT {count}) "
               f"WHERE status = 'succeeded' AND start_mode = '{mode}'")
    if int(rows.split()[-1]) != count:
        sys.exit(f"not all of {command} started {mode}")


LATENCY = {
    "python": {
        "docker run, runsc: Python": lambda bench: bench.docker("python", "runsc"),
        "docker run, runc: Python": lambda bench: bench.docker("python", "runc"),
        "docker exec, runsc: Python": Bench.docker_exec,
        "bare runsc run: Python": Bench.bare_runsc,
        "sandbatch cold, runsc: Python": lambda bench: bench.ours("python"),
        "sandbatch cold, docker: Python": lambda bench: bench.ours("python", runtime="docker"),
        "sandbatch warm, runsc: Python": lambda bench: bench.warm("python"),
        "sandbatch warm, runsc: Python, as a string": lambda bench: bench.warm("string"),
        "sandbatch warm, docker: Python": lambda bench: bench.warm("python", runtime="docker"),
        "docker run, runsc: echo": lambda bench: bench.docker("echo", "runsc"),
        "sandbatch warm, runsc: echo": lambda bench: bench.warm("echo"),
    },
    "pandas": {
        "docker run, runsc: pandas": lambda bench: bench.docker("pandas", "runsc"),
        "sandbatch cold, runsc: pandas": lambda bench: bench.ours("pandas"),
        "sandbatch snapshot, runsc: pandas": lambda bench: bench.ours("pandas", preload=["pandas"], policy="snapshots"),
        "sandbatch warm, runsc: pandas": lambda bench: bench.warm("pandas", preload=["pandas"]),
    },
}
# Ours, the baseline, and how many times as fast ours must be.
FASTER = [
    ("sandbatch cold, runsc: Python", "docker run, runsc: Python", 2),
    ("sandbatch warm, runsc: echo", "docker run, runsc: echo", 8),
    ("sandbatch warm, runsc: Python", "docker run, runsc: Python", 30),
    ("sandbatch warm, runsc: Python, as a string", "docker run, runsc: Python", 10),
    ("sandbatch warm, runsc: pandas", "docker run, runsc: pandas", 30),
]
# Ours, the baseline, and how many times its time ours may take.
NO_SLOWER = [
    ("sandbatch cold, runsc: Python", "bare runsc run: Python", 1.25),
    ("sandbatch cold, docker: Python", "docker run, runc: Python", 1.15),
]


def latency(bench, ways, rounds):
    commands = {name: make(bench) for name, make in ways.items()}
    times = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            bench.settle()
            started = time.perf_counter()
            output = run(*command)
            times[name].append((time.perf_counter() - started) * 1000)
            if output != "1\n":
                sys.exit(f"{name} printed {output!r}")
            if command[0] == SANDBATCH:
                check_start_mode(command, name.split()[1].rstrip(","), 1)
    return {name: p50_p95(values[1:]) for name, values in times.items()}  # the first round only warms caches


def per_second(count, work):
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def throughput(bench, report, scale):
    def rate(commands):
        run(*commands[0])
        with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as threads:
            return per_second(len(commands), lambda: list(threads.map(lambda command: run(*command), commands)))

    def baseline(work, count):
        return rate([bench.docker(work, "runsc")] * count)

    def compare(name, theirs, target, work, count, mode, **keys):
        command = [*bench.ours(work, "many", matrix={"n": list(range(count))}, **keys), "-j", str(AT_ONCE)]
        ours = per_second(count, lambda: run(*command))
        check_start_mode(command, mode, count - AT_ONCE)
        report.at_least(f"{count} {name}: {ours:.1f} a second against {theirs:.1f}, ratio", ours / theirs, target)

    python = baseline("python", int(40 * scale))
    compare("Python jobs, a fresh sandbox each", python, 3.2, "python", int(100 * scale), "cold")
    *bare, name = bench.bare_runsc()
    floor = rate([[*bare, f"{name}-{number}-of-many"] for number in range(int(40 * scale))])
    print(f"bare runsc run, with no limits and nothing recorded: {floor:.1f} a second, ratio {floor / python:.2f}")
    compare("pandas jobs, from a snapshot", baseline("pandas", int(12 * scale)), 2.5, "pandas", int(25 * scale),
            "snapshot", preload=["pandas"], policy="snapshots")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*LATENCY, "throughput"], help="python, pandas or throughput")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--scale", type=float, default=1, help="of the number of jobs in the throughput runs")
    options = parser.parse_args()

    report, times = Report(), {}
    with docker_host() as folder:
        for part in options.parts:
            with contextlib.ExitStack() as stack:
                bench = Bench(folder, stack)
                if part == "throughput":
                    throughput(bench, report, options.scale)
                else:
                    times.update(latency(bench, LATENCY[part], options.rounds))

    for name, (p50, p95) in times.items():
        print(f"{name:44} p50 {p50:7.1f} ms   p95 {p95:7.1f} ms")
    for ours, theirs, target in FASTER:
        if ours in times:
            report.at_least(f"{theirs} / {ours}", times[theirs][0] / times[ours][0], target)
    for ours, theirs, target in NO_SLOWER:
        if ours in times:
            report.at_most(f"{ours} / {theirs}", times[ours][0] / times[theirs][0], target)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
