#!/usr/bin/env python3
"""A warm execute_python round trip, in a fresh sandbox each time, beside hardened `docker run --runtime runsc`.

Both run on the same image, and take turns. Each call finds the pool refilled, as an agent's calls do.
"""
import argparse
import json
import os
import subprocess
import sys
import time

from harness import HARDENED, SANDBATCH, Report, docker_host, docker_image, p50_p95, pool_is_full, run, wait_for

CODE = "print(1)"
WARM = 2
META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def execute_python(server):
    params = {"name": "execute_python", "arguments": {"code": CODE}, "_meta": META}
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}), file=server.stdin,
          flush=True)
    return json.loads(server.stdout.readline())["result"]["structuredContent"]


def timed(times, function, *arguments):
    started = time.perf_counter()
    value = function(*arguments)
    times.append((time.perf_counter() - started) * 1000)
    return value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    rounds = parser.parse_args().rounds
    ours, theirs = [], []
    with docker_host() as folder, docker_image(os.environ["TEST_PYTHON_TAR"]) as image:
        home = os.environ["SANDBATCH_HOME"] = str(folder / "home")
        run(SANDBATCH, "image", "import", "bench", os.environ["TEST_PYTHON_TAR"])
        with subprocess.Popen([SANDBATCH, "mcp", "--image", "bench", "--warm", str(WARM)], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            execute_python(server)
            for _ in range(rounds + 1):
                wait_for(lambda: pool_is_full(home, WARM), "a full pool")
                printed = timed(theirs, run, *HARDENED, "--runtime", "runsc", image, "python3", "-c", CODE)
                time.sleep(0.3)  # the daemon is still tidying up
                answer = timed(ours, execute_python, server)
                if (printed, answer.get("stdout"), answer.get("start_mode")) != ("1\n", "1\n", "warm"):
                    sys.exit(f"wrong output: {printed!r} and {answer}")

    # The first round warms caches.
    (our_p50, our_p95), (their_p50, their_p95) = p50_p95(ours[1:]), p50_p95(theirs[1:])
    print(f"execute_python, warm   p50 {our_p50:6.1f} ms   p95 {our_p95:6.1f} ms")
    print(f"docker run, runsc      p50 {their_p50:6.1f} ms   p95 {their_p95:6.1f} ms")
    report = Report()
    report.at_least("times as fast", their_p50 / our_p50, 25)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
