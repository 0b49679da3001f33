#!/usr/bin/env python3
"""Throughput through the gateway under gVisor, beside the same curl on the host; what access adds to a job; and how
the CPU time of counted and of replayed calls grows with their number."""
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SANDBATCH = os.environ.get("SANDBATCH", str(ROOT / "build/bin/sandbatch"))
TARGET_MB_PER_S = 50
TARGET_GROWTH = 12
MEBIBYTES = 128
ROUNDS = 3
DOWN = f"-w '%{{speed_download}}\\n' '{{url}}/blocks?count={MEBIBYTES}'"
UP = "-w '%{speed_upload}\\n' -H Expect: -T data '{url}/discard'"
WAYS = {
    "HTTP proxy, down": DOWN,
    "HTTP proxy, up": UP,
    "CONNECT, down": "-p " + DOWN,
    "CONNECT, up": "-p " + UP,
    "service, down": DOWN.replace("'{url}", '"$SANDBATCH_SERVICE_API"\''),
}


def run_job(home: Path, **manifest: object) -> str:
    command = [SANDBATCH, "run", "--home", str(home), "--policy", "bench", "-"]
    return subprocess.run(command, input=json.dumps(manifest), capture_output=True, text=True, check=True).stdout


def medians(output: str) -> list[float]:
    speeds = [float(line) / 1e6 for line in output.split()]
    return [statistics.median(speeds[index::len(WAYS)]) for index in range(len(WAYS))]


def throughput(home: Path, place: str) -> bool:
    url = f"http://{place}"
    one_round = "".join(f"curl -fsS -o /dev/null {way.replace('{url}', url)}\n" for way in WAYS.values())
    script = f"set -e; head -c {MEBIBYTES}M /dev/zero >data\n" + one_round * ROUNDS
    direct = subprocess.check_output(["sh", "-c", script], cwd=home, text=True,
                                     env={"PATH": os.defpath, "SANDBATCH_SERVICE_API": url})
    inside = run_job(home, command=script, network={"allow": [place]}, services=["api"],
                     limits={"disk": f"{MEBIBYTES + 8}M", "timeout": "5m"})
    for way, ours, host in zip(WAYS, medians(inside), medians(direct)):
        print(f"{way:18}{ours:6.0f} MB/s   {ours / host:.2f} of curl on the host ({host:.0f} MB/s)")
    return min(medians(inside)) >= TARGET_MB_PER_S


def overhead(home: Path, place: str) -> None:
    times: list[list[float]] = [[], []]
    for _ in range(10):
        for samples, network in zip(times, ["none", {"allow": [place]}]):
            start = time.monotonic()
            run_job(home, command=["true"], network=network)
            samples.append((time.monotonic() - start) * 1000)
    without, with_access = map(statistics.median, times)
    print(f"a job that does nothing: {without:.0f} ms with network: none, {with_access:.0f} ms with access")


def cpu_seconds(home: Path, *arguments: str, manifest: object = None) -> tuple[float, str]:
    """Of sandbatch and the processes that it waits for."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([SANDBATCH, "--home", str(home), *arguments], input=json.dumps(manifest),
                            capture_output=True, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def scaling(home: Path) -> bool:
    live, replayed = [], []
    for calls in 400, 4000:
        manifest = {"command": f'curl -fsS "$SANDBATCH_SERVICE_COUNTED/hello?[1-{calls}]"', "services": ["counted"],
                    "limits": {"timeout": "10m"}}
        seconds, result = cpu_seconds(home, "run", "--json", "--policy", "bench", "-", manifest=manifest)
        live.append(seconds)
        replayed.append(cpu_seconds(home, "retry", "--replay", "--diff", str(json.loads(result)["id"]))[0])
    for way, (few, many) in ("live", live), ("replayed", replayed):
        print(f"4,000 calls, {way}: {many:.1f} s of CPU, {many / few:.1f} times that of 400")
    return max(live[1] / live[0], replayed[1] / replayed[0]) <= TARGET_GROWTH


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        server = subprocess.Popen([sys.executable, ROOT / "tests/hosts/web.py", "127.0.0.2", home / "web", home])
        try:
            while not (home / "web.at").exists() and server.poll() is None:
                time.sleep(0.02)
            place = (home / "web.at").read_text().strip()
            (home / "key").write_text("a-credential-to-scrub")
            service = {"url": f"http://{place}", "headers": {"Authorization": {"file": str(home / "key")}}}
            services = {"api": service, "counted": {**service, "budget": {"calls": 10000}, "record": True}}
            (home / "policies").mkdir()
            (home / "policies/bench.yaml").write_text(json.dumps(
                {"extends": "standard", "network": {"private": ["127.0.0.2"]}, "services": services}))
            fast_enough = throughput(home, place)
            overhead(home, place)
            linear = scaling(home)
        finally:
            server.terminate()
            server.wait()
    print(f"target: {TARGET_MB_PER_S} MB/s each way: {'met' if fast_enough else 'MISSED'}")
    print(f"target: ten times the calls take at most {TARGET_GROWTH} times the CPU: {'met' if linear else 'MISSED'}")
    return 0 if fast_enough and linear else 1


sys.exit(main())
