#!/usr/bin/python3
"""What `sandbatch serve` costs, beside MCP and the command line. Needs root.

latency   a warm Python one-liner through each door, taking turns, with the pools full
remote    a warm Python one-liner through `run --server`, beside `run --home` on the same server's store
crowd     500 callers at once, each with one job in a fresh sandbox, beside one `run` of as many jobs
run_code  500 callers of /run_code with a token that shares sandboxes, beside one `run` of a shared matrix
kills     the crowd again, while the server is killed at random and started again
"""
import argparse
import concurrent.futures
import contextlib
import http.client
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import ROOT, SANDBATCH, Report, p50_p95, pool_is_full, run, wait_for
from mcp import CODE, META, WARM, execute_python, timed

sys.path.insert(0, str(ROOT / "packaging/python"))
import sandbatch  # noqa: E402

CALLERS = 500
ROUNDS = 25
AT_ONCE = "4"
MEMORY_MIB_MAX = 128


class Server:
    def __init__(self, home, *flags, token_flags=()):
        self.home, self.flags, self.port = home, flags, 0
        self.token = run(SANDBATCH, "token", "add", "bench", "--role", "submit", "--home", home, *token_flags).strip()

    def __enter__(self):
        log = self.home / "log"
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [SANDBATCH, "serve", "--home", self.home, "--listen", f"127.0.0.1:{self.port}", *self.flags],
                stderr=errors)
        wait_for(lambda: "listening" in log.read_text() or self.process.poll(), "the server listens")
        if self.process.poll():
            sys.exit(log.read_text())
        self.port = int(re.search(r"listening on \S+:(\d+)", log.read_text())[1])
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def post(self, connection, route, body, headers=()):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json", **dict(headers)}
        connection.request("POST", route, json.dumps(body).encode(), headers)
        return json.load(connection.getresponse())

    def peak_mib(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


def by_jobs(server, connection, code):
    return server.post(connection, "/v1/jobs?wait=10m", {"script": code})["jobs"][0]["stdout"]


def by_run_code(server, connection, code, stdin=None):
    request = {"code": code, "language": "python", "stdin": stdin}
    return server.post(connection, "/run_code", request)["run_result"]["stdout"]


def by_mcp(server, connection, code):
    params = {"name": "execute_python", "arguments": {"code": code}, "_meta": META}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "execute_python"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return server.post(connection, "/mcp", message, headers)["result"]["structuredContent"]["stdout"]


def expect(got, wanted):
    if got != wanted:
        sys.exit(f"expected {wanted!r}, and got {got!r}")


def count_jobs(home, condition):
    query = f"SELECT count(*) FROM results WHERE {condition}"
    return int(run(SANDBATCH, "query", "--csv", "--home", home, query).split()[-1])


def latency(folder, report, scale):
    rounds = max(int(ROUNDS * scale), 2)
    command = [SANDBATCH, "mcp", "--home", folder / "mcp", "--warm", str(WARM)]
    with Server(folder / "serve", "--warm", str(WARM)) as server, \
            subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stdio:
        connection = server.connect()
        ways = {"MCP on stdio": lambda: execute_python(stdio)["stdout"],
                "/v1/jobs": lambda: by_jobs(server, connection, CODE),
                "/run_code": lambda: by_run_code(server, connection, CODE),
                "/mcp": lambda: by_mcp(server, connection, CODE)}
        times = {name: [] for name in ways}
        for way in ways.values():
            way()
        for _ in range(rounds):
            for name in random.sample(list(ways), len(ways)):
                wait_for(lambda: pool_is_full(folder / "mcp", WARM) and pool_is_full(server.home, WARM), "full pools")
                expect(timed(times[name], ways[name]), "1\n")
    expect(count_jobs(server.home, "id > 3 AND start_mode = 'warm'"), 3 * rounds)
    figures = {name: p50_p95(values) for name, values in times.items()}
    for name, (p50, p95) in figures.items():
        print(f"{name:14} p50 {p50:5.1f} ms   p95 {p95:5.1f} ms")
    report.at_most("/v1/jobs against MCP on stdio, time", figures["/v1/jobs"][0] / figures["MCP on stdio"][0], 1)


def remote(folder, report, scale):
    rounds = max(int(ROUNDS * scale), 2)
    manifest, token_file = folder / "job.yaml", folder / "token"
    manifest.write_text(json.dumps({"script": CODE}))
    with Server(folder / "serve", "--warm", str(WARM)) as server:
        token_file.write_text(server.token)
        flags = {"local": ["--home", server.home, "--scope", "bench"],
                 "remote": ["--server", f"http://127.0.0.1:{server.port}", "--token-file", token_file]}
        times = {name: [] for name in flags}
        run(SANDBATCH, "run", *flags["remote"], manifest)
        for _ in range(rounds):
            for name in random.sample(list(flags), len(flags)):
                wait_for(lambda: pool_is_full(server.home, WARM), "a full pool")
                expect(timed(times[name], lambda: run(SANDBATCH, "run", *flags[name], manifest)), "1\n")
    expect(count_jobs(server.home, "id > 1 AND start_mode = 'warm'"), 2 * rounds)
    figures = {name: p50_p95(values) for name, values in times.items()}
    for name, (p50, p95) in figures.items():
        print(f"{name:14} p50 {p50:5.1f} ms   p95 {p95:5.1f} ms")
    report.at_most("remote against local, time", figures["remote"][0] / figures["local"][0], 1.5)


def all_at_once(callers, call):
    """What each caller gave, and the seconds from when they were let go."""
    gate = threading.Barrier(callers + 1)
    with concurrent.futures.ThreadPoolExecutor(callers) as threads:
        calls = [threads.submit(lambda number: (gate.wait(), call(number))[1], number) for number in range(callers)]
        gate.wait()
        started = time.perf_counter()
        return [each.result() for each in calls], time.perf_counter() - started


def command_line_rate(folder, count, **keys):
    manifest = folder / "job.json"
    manifest.write_text(json.dumps({"matrix": {"n": list(range(count))}, **keys}))
    started = time.perf_counter()
    run(SANDBATCH, "run", "--home", folder / "run", "-j", AT_ONCE, manifest)
    return count / (time.perf_counter() - started)


def compare_rates(folder, report, server, callers, each, call, **keys):
    def caller(number):
        with contextlib.closing(server.connect()) as connection:
            for _ in range(each):
                expect(call(connection, number), f"{number}\n")

    theirs = command_line_rate(folder, callers * each, **keys)
    with server:
        ours = callers * each / all_at_once(callers, caller)[1]
        report.at_least(f"{callers} callers, {ours:.1f} jobs a second against {theirs:.1f}, ratio", ours / theirs, 0.85)
        report.at_most("the server's peak memory, MiB", server.peak_mib(), MEMORY_MIB_MAX)


def crowd(folder, report, scale):
    server = Server(folder / "serve", "-j", AT_ONCE)
    compare_rates(folder, report, server, int(CALLERS * scale), 1,
                  lambda connection, number: by_jobs(server, connection, f"print({number})"), script=CODE)


def run_code(folder, report, scale):
    server = Server(folder / "serve", "-j", AT_ONCE, token_flags=["--isolation", "shared"])
    code = "print(input())"
    compare_rates(folder, report, server, int(CALLERS * min(2 * scale, 1)), max(int(2 * scale), 1),
                  lambda connection, number: by_run_code(server, connection, code, str(number)),
                  script=code, stdin="${{ matrix.n }}", isolation="shared")


def kills(folder, report, scale):
    """A caller whose submission is cut off submits again. One that has an id only waits for it."""
    def caller(number):
        time.sleep(random.uniform(0, callers / 25))  # so that kills meet submissions too
        while True:
            try:
                [job] = client.submit({"script": f"print({number})"})
                break
            except sandbatch.Error as error:
                expect(error.code, "unreachable")
                time.sleep(0.2)
        try:
            return client.wait(job)
        except sandbatch.Error as error:
            return expect(error.code, "not_found")

    callers, count = int(CALLERS * scale), 0
    with Server(folder / "serve", "-j", AT_ONCE) as server, concurrent.futures.ThreadPoolExecutor(1) as thread:
        client = sandbatch.Client(f"http://127.0.0.1:{server.port}", server.token)
        answers = thread.submit(all_at_once, callers, caller)
        while concurrent.futures.wait([answers], random.uniform(0.2, 4)).not_done:
            server.process.kill()
            server.process.wait()
            server.__enter__()
            count += 1
    jobs = answers.result()[0]
    right = sum(job is not None and job.ok and job.stdout == f"{number}\n" for number, job in enumerate(jobs))
    # A job whose worker dies under it too often is given up, which is an answer too.
    given_up = sum(job is not None and job["reason_code"] == "worker_died" for job in jobs)
    print(f"{callers} callers and {count} kills: {right} right answers, {given_up} jobs given up")
    report.at_least("kills", count, 1)
    report.at_most("answered ids that were lost or mixed up", callers - right - given_up, 0)


def main():
    parts = {part.__name__: part for part in (latency, remote, crowd, run_code, kills)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1, help="of the number of rounds and jobs")
    options = parser.parse_args()
    report = Report()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), report, options.scale)
    return report.missed


if __name__ == "__main__":
    sys.exit(main())
