#!/usr/bin/env python3
"""A cold one-line Python job, from command start to exit, beside hardened `docker run` on the same image.

Starts a private Docker daemon unless DOCKER_HOST is one of tests/hosts/docker.sh's. Needs root.
Exits with 1 if a target is missed.
"""
import argparse
import contextlib
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SANDBATCH = os.environ.get("SANDBATCH", str(ROOT / "build/bin/sandbatch"))
JOB = ["python3", "-c", "print(1)"]
HARDENED = shlex.split("docker run --rm -i --network none --read-only --tmpfs /tmp:rw,nosuid,nodev,size=64m "
                       "--user 1000:1000 --security-opt no-new-privileges:true --cap-drop=ALL --memory 512m "
                       "--memory-swap 512m --cpus 1.0 --pids-limit 64")
# Ours, the baseline, and the most that ours may take of the baseline's time.
TARGETS = [("sandbatch on runsc", "docker run, runsc", 0.5), ("sandbatch on docker", "docker run, runc", 1.15)]


def run(*command: str) -> str:
    return subprocess.run(command, check=True, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout


@contextlib.contextmanager
def test_host(name: str, folder: Path) -> Iterator[None]:
    script = str(ROOT / "tests/hosts" / name)
    for word in shlex.split(run(script, "start", str(folder))):
        if "=" in word:
            os.environ.update([word.split("=", 1)])
    try:
        yield
    finally:
        run(script, "stop", str(folder))


def measure(commands: dict[str, list[str]], rounds: int) -> dict[str, list[float]]:
    """The commands take turns, so that a slow spell hits them all. The first round warms caches, and is dropped."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            started = time.perf_counter()
            if run(*command, *JOB) != "1\n":
                sys.exit(f"{name} gave the wrong output")
            times[name].append((time.perf_counter() - started) * 1000)
    return {name: values[1:] for name, values in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["SANDBATCH_HOME"] = str(folder / "home")
        stack.enter_context(test_host("images.sh", folder / "images"))
        if not os.environ.get("DOCKER_HOST", "").startswith("unix:///tmp/sandbatch-docker-"):
            stack.enter_context(test_host("docker.sh", folder / "docker"))
        run(SANDBATCH, "image", "import", "bench", os.environ["TEST_PYTHON_TAR"])
        image = run("docker", "import", os.environ["TEST_PYTHON_TAR"]).strip()
        stack.callback(run, "docker", "rmi", image)
        ours = [SANDBATCH, "exec", "--image", "bench", "--runtime"]
        times = measure({"sandbatch on runsc": [*ours, "runsc", "--"],
                         "docker run, runsc": [*HARDENED, "--runtime", "runsc", image],
                         "sandbatch on docker": [*ours, "docker", "--"],
                         "docker run, runc": [*HARDENED, image]}, rounds)

    for name, values in times.items():
        p50, p95 = statistics.median(values), statistics.quantiles(values, n=20)[-1]
        print(f"{name:22} p50 {p50:5.0f} ms   p95 {p95:5.0f} ms")
    missed = False
    for name, baseline, most in TARGETS:
        ratio = statistics.median(times[name]) / statistics.median(times[baseline])
        missed |= ratio > most
        print(f"{name} / {baseline}: {ratio:.2f} (target: at most {most}) {'MISSED' if ratio > most else 'ok'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
