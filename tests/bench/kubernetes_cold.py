#!/usr/bin/env python3
"""A cold one-line Python job in a pod, from command start to exit, beside `kubectl run -i --rm` on the same image and
on runc. Starts the test cluster unless the shell points at one. Needs root. Exits with 1 if the target is missed.
"""
import argparse
import contextlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, p50_p95, run, test_host

JOB = ["python3", "-c", "print(1)"]


def measure(commands, rounds):
    """The commands take turns. The first round warms caches, and is dropped."""
    times = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            # The kubelet looks at its containers once a second. Back to back, each start would meet it at one phase.
            time.sleep(1 + random.random())
            started = time.perf_counter()
            # kubectl prints a quick job's output twice, or not at all, when it loses the race to attach.
            if run(*command, "--", *JOB) != "1\n" and name == "sandbatch":
                sys.exit(f"{name} gave the wrong output")
            times[name].append((time.perf_counter() - started) * 1000)
    return {name: p50_p95(values[1:]) for name, values in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    rounds = parser.parse_args().rounds
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(SANDBATCH=SANDBATCH, SANDBATCH_HOME=str(folder))
        (folder / "config.yaml").write_text("kubernetes: {runtime_class: none, accept_gaps: [noexec, pids]}")
        if "TEST_CLUSTER" not in os.environ:
            stack.enter_context(test_host("kubernetes.sh", folder / "cluster"))
        times = measure({
            "sandbatch": [SANDBATCH, "exec", "--runtime", "kubernetes", "--image", "python:test"],
            "kubectl run": ["kubectl", "--kubeconfig", os.environ["TEST_ADMIN_KUBECONFIG"], "run", "-i", "--rm",
                            "--quiet", "--restart", "Never", "--image", "python:test", "baseline"],
        }, rounds)
    for name, (p50, p95) in times.items():
        print(f"{name:12} p50 {p50:5.0f} ms   p95 {p95:5.0f} ms")
    report = Report()
    report.at_most("sandbatch / kubectl run", times["sandbatch"][0] / times["kubectl run"][0], 1.2)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
