#!/usr/bin/python3
"""Kills workers and submitters at random while real jobs run, then checks that nothing was lost or done twice at once.

The seed decides what is killed and when; the machine's timing decides the rest. A longer run: chaos.py --scale 10
"""

import argparse
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOBS, KILLS, WORKERS = 300, 30, 3
BATCH = 5  # jobs a submission
BACKLOG = 25  # unfinished jobs; more would only make the submitters finish before the killing does
PATIENCE_S = 120  # without progress
MOST_INTERRUPTIONS = 6  # after which a job ends as an error


def manifest(batch):
    """Three plain jobs, one that reads another's artifact, and one that fails."""
    jobs = [{"name": f"plain{n}", "command": f"echo {batch} | tee out/batch"} for n in range(3)]
    jobs.append({"name": "reader", "inputs": [{"from": "plain0"}], "command": "tee out/batch <in/plain0/batch"})
    jobs.append({"name": "failer", "command": f"echo {batch} | tee out/batch; exit 7"})
    return "\n---\n".join(json.dumps({**job, "labels": {"batch": str(batch)}}) for job in jobs).encode()


class Chaos:
    def __init__(self, sandbatch, home, seed):
        self.sandbatch, self.home, self.dice = sandbatch, home, random.Random(seed)
        self.workers, self.acknowledged, self.batches, self.submit_s = [], {}, 0, 0.05
        self.kills = {"worker": 0, "submitter": 0}

    def spawn(self, *arguments, **options):
        return subprocess.Popen([self.sandbatch, *arguments, "--home", self.home], **options)

    def query(self, sql):
        db = sqlite3.connect(self.home / "sandbatch.db", timeout=60)
        try:
            return db.execute(sql).fetchall()
        finally:
            db.close()

    def count(self, condition):
        return self.query(f"SELECT count(*) FROM results WHERE {condition}")[0][0]

    def submit(self, kill_at=None):
        """`kill_at` is a share of the time that a submission takes. True if the kill came in time."""
        self.batches += 1
        began = time.monotonic()
        submitter = self.spawn("submit", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        submitter.stdin.write(manifest(self.batches))
        submitter.stdin.close()
        if kill_at is not None:
            time.sleep(kill_at * self.submit_s)
            submitter.kill()
        self.acknowledged.update((int(line), self.batches) for line in submitter.stdout if line.endswith(b"\n"))
        assert submitter.wait() in (0, -signal.SIGKILL), f"submit exited with {submitter.returncode}"
        if kill_at is None:
            self.submit_s = time.monotonic() - began
        return submitter.returncode != 0

    def start_worker(self):
        self.workers.append(self.spawn("work", "-j", "2"))

    def kill_one(self):
        victim = self.dice.choice(["worker", "worker", "submitter"])
        choice, share = self.dice.random(), self.dice.random()
        if victim == "worker":
            time.sleep(share * 0.2)
            worker = self.workers.pop(int(choice * WORKERS))
            worker.kill()
            assert worker.wait() == -signal.SIGKILL, f"a worker had exited with {worker.returncode}"
            self.start_worker()
        else:
            share = 0.5 + share / 2  # the first half goes to starting the program
            while not self.submit(kill_at=share):
                share *= 0.6  # each miss adds jobs, and so time
        self.kills[victim] += 1

    def run(self, jobs, kills):
        self.submit()
        for _ in range(WORKERS):
            self.start_worker()
        finished, progressed_at = 0, time.monotonic()
        while True:
            unfinished, killed = self.count("finished_at IS NULL"), sum(self.kills.values())
            if (now_finished := self.count("finished_at IS NOT NULL")) > finished:
                finished, progressed_at = now_finished, time.monotonic()
            assert time.monotonic() - progressed_at < PATIENCE_S, "the queue is stuck"
            if killed < kills and finished >= (killed + 1) * (jobs - BACKLOG) / kills:
                self.kill_one()
            elif len(self.acknowledged) < jobs and unfinished < BACKLOG:
                self.submit()
            elif unfinished:
                time.sleep(0.05)
            else:
                return

    def stop_workers(self):
        for worker in self.workers:
            worker.terminate()
        # One that had only just started may not have had its handler yet.
        codes = [worker.wait(PATIENCE_S) for worker in self.workers]
        assert set(codes) <= {0, -signal.SIGTERM}, f"workers exited with {codes}"
        assert self.spawn("work", "--drain").wait() == 0

    def leftovers(self):
        found = [*(self.home / "tmp").glob("*"), *(self.home / "run/owners").glob("*")]
        found += Path("/sys/fs/cgroup").glob(f"**/sb-{self.query('SELECT id FROM store_identity')[0][0]}-*")
        found += [line for line in Path("/proc/mounts").read_text().splitlines() if str(self.home) in line]
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                found += [path] if f"{self.home}/run/".encode() in path.read_bytes() else []
            except OSError:  # it has just ended
                pass
        return found

    def check(self):
        assert self.query("PRAGMA integrity_check") == [("ok",)]
        stored = dict(self.query("SELECT id, CAST(labels ->> 'batch' AS INTEGER) FROM results"))
        assert self.acknowledged.items() <= stored.items(), "an acknowledged job is missing"
        for fault, sql in FAULTS.items():
            assert not (rows := self.query(sql)), f"{fault}: {rows[:5]}"
        assert not (left := self.leftovers()), f"left behind: {left}"
        interrupted = self.query("SELECT count(*) FROM attempts WHERE status = 'interrupted'")[0][0]
        assert interrupted > 0, "no kill hit a running job, so this showed nothing"
        print(f"{len(self.acknowledged)} jobs acknowledged, {len(stored)} stored; kills: {self.kills}; "
              f"{interrupted} attempts interrupted")


FAULTS = {
    "half a submission": f"SELECT labels FROM results GROUP BY labels HAVING count(*) <> {BATCH}",
    "not exactly one final result": """
        SELECT id FROM results WHERE finished_at IS NULL OR 1 <> (SELECT count(*) FROM events WHERE job_id = id
            AND kind IN ('succeeded', 'failed', 'timeout', 'oom', 'cancelled', 'rejected', 'skipped', 'error'))""",
    "a wrong result": f"""
        SELECT id, status, reason FROM results LEFT JOIN artifacts ON job_id = id AND attempt = attempts
        WHERE (status, stdout, CAST(content AS TEXT)) IS NOT
            (iif(name = 'failer', 'failed', 'succeeded'), (labels ->> 'batch') || char(10), stdout)
        AND labels NOT IN (SELECT labels FROM results WHERE status = 'error' AND attempts = {MOST_INTERRUPTIONS})""",
    "run again after it had ended": """
        SELECT id, a.status, a.reason FROM results JOIN attempts a ON job_id = id
        WHERE attempt < attempts AND a.status <> 'interrupted'""",
    "attempts that overlap": """
        SELECT job_id FROM attempts a JOIN attempts b USING (job_id)
        WHERE a.attempt < b.attempt AND (a.finished_at IS NULL OR a.finished_at > b.started_at)""",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help=f"times {JOBS} jobs and {KILLS} kills")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--home", type=Path, help="an empty folder for the store, which is kept")
    options = parser.parse_args()
    sandbatch = os.environ.get("SANDBATCH", Path(__file__).resolve().parents[2] / "build-test/bin/sandbatch")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    with tempfile.TemporaryDirectory(prefix="sandbatch-chaos-") as scratch:
        chaos = Chaos(sandbatch, (options.home or Path(scratch)).resolve(), options.seed)
        try:
            chaos.run(JOBS * options.scale, KILLS * options.scale)
        finally:
            chaos.stop_workers()
        chaos.check()


if __name__ == "__main__":
    main()
