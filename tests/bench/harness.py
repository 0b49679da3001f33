"""What the benchmarks share: the baseline, the test hosts, and how a result is held against its target."""

import contextlib
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SANDBATCH = os.environ.get("SANDBATCH", str(ROOT / "build/bin/sandbatch"))
# What users write today.
HARDENED = shlex.split("docker run --rm -i --network none --read-only --tmpfs /tmp:rw,nosuid,nodev,size=64m "
                       "--user 1000:1000 --security-opt no-new-privileges:true --cap-drop=ALL --memory 512m "
                       "--memory-swap 512m --cpus 1.0 --pids-limit 64")


def run(*command):
    """A command's stdout. Its stderr is shown only if it fails."""
    done = subprocess.run(command, text=True, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise SystemExit(f"{shlex.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def wait_for(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"never happened: {what}")
        time.sleep(0.02)


def pool_is_full(home, count):
    """True when exactly that many sandboxes wait, and none is starting or being destroyed."""
    with contextlib.suppress(FileNotFoundError):
        boxes = list(Path(home).glob("run/owners/*/*@*"))
        return len(boxes) == count and all((box / "waiting").exists() for box in boxes)


@contextlib.contextmanager
def test_host(name, folder):
    script = str(ROOT / "tests/hosts" / name)
    for word in shlex.split(run(script, "start", str(folder))):
        if "=" in word:
            os.environ.update([word.split("=", 1)])
    try:
        yield
    finally:
        run(script, "stop", str(folder))


@contextlib.contextmanager
def docker_host():
    """Gives a scratch folder, with TEST_PYTHON_TAR built and DOCKER_HOST pointing at a private daemon."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(test_host("images.sh", folder / "images"))
        if not os.environ.get("DOCKER_HOST", "").startswith("unix:///tmp/sandbatch-docker-"):
            stack.enter_context(test_host("docker.sh", folder / "docker"))
        yield folder


@contextlib.contextmanager
def docker_image(tar):
    image = run("docker", "import", str(tar)).strip()
    try:
        yield image
    finally:
        run("docker", "rmi", image)


def p50_p95(values):
    return statistics.median(values), statistics.quantiles(values, n=20, method="inclusive")[-1]


class Report:
    """Prints each figure beside its target. `missed` is the exit code."""

    def __init__(self):
        self.missed = 0

    def at_least(self, name, value, target):
        self._line(name, value, f"at least {target}", value >= target)

    def at_most(self, name, value, target):
        self._line(name, value, f"at most {target}", value <= target)

    def _line(self, name, value, target, met):
        self.missed |= not met
        print(f"{name}: {value:.2f} (target: {target}) {'ok' if met else 'MISSED'}", flush=True)
