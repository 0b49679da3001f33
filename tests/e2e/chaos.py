#!/usr/bin/python3
"""Kills workers, submitters and the server at random while real jobs run, keep state, use set-ups and are delivered.
chaos_projects.py adds root jobs, builds, patches, the cache and `resume`, from local and remote command lines.
chaos_checks.py then looks for what was lost, left half done, or done twice.

The seed decides what is killed and when; the machine's timing decides the rest. A longer run: chaos.py --scale 10
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from chaos_checks import Record
from chaos_projects import Projects

JOBS, KILLS = 300, 30
WORKERS = 2  # besides the server's
VICTIMS = ["builder", "remote", "deliverer"] + ["worker"] * 3 + ["server"] * 2 + ["submitter"] * 2
BACKLOG = 25  # unfinished jobs; more would only make the submitters finish before the killing does
BATCHES_A_RECIPE = 10
POLICY = ["--policy", "chaos"]
PATIENCE_S = 120  # without progress


def manifest(batch, wide=False):
    """Each job prints the batch's number, and leaves it as an artifact. A wide one takes a while to deliver."""
    def files(folder, count):
        return f"i=0; while [ $i -lt {count} ]; do echo $i >{folder}/f$i; i=$((i + 1)); done"

    mark = f"echo {batch} >out/batch; echo {batch}"
    first = "wide" if wide else "plain"
    recipe = f"{files('$SANDBATCH_SETUP', 20)}; echo {batch // BATCHES_A_RECIPE} $(date +%N) >$SANDBATCH_SETUP/build"
    jobs = [
        {"name": first, "command": f"{files('out', 150 if wide else 1)}; {mark}", "priority": int(wide)},
        {"name": "reader", "inputs": [{"from": first}], "command": f"tee out/batch <in/{first}/batch"},
        {"name": "failer", "state": "tally", "command": f"echo spoilt >>$SANDBATCH_STATE/log; {mark}; exit 7"},
        {"name": "counter", "state": "tally", "command": f"echo {batch} >>$SANDBATCH_STATE/log; {mark}"},
        {"name": "user", "setup": {"run": recipe},
         "command": f"set -- $SANDBATCH_SETUP/*; read build <$1; echo $# $build >&2; {mark}"},
    ]
    labels = {"batch": str(batch), "recipe": str(batch // BATCHES_A_RECIPE)}
    return "\n---\n".join(json.dumps({**job, "labels": labels}) for job in jobs).encode()


def wait_for(condition, what, pause_s):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(pause_s)
    return found


class Chaos:
    def __init__(self, record, scratch, seed):
        self.record, self.address, self.dice = record, str(scratch / "socket"), random.Random(seed)
        self.projects, self.recipe = Projects(record, scratch / "project"), 0
        (record.home / "policies").mkdir(exist_ok=True)
        (record.home / "policies/chaos.yaml").write_text("extends: strict\nroot: own_kernel\n")
        self.token = record.run("token", "add", "chaos", "--role", "admin", *POLICY).strip()
        self.clients, self.resumers = {}, {}  # by batch; each project is in one of them until it is repaired
        self.workers, self.server, self.batches, self.submit_s, self.post_s = [], None, 0, 0.05, 0.05
        self.kills = dict.fromkeys(VICTIMS, 0)

    def start_worker(self):
        self.workers.append(self.record.spawn("work", "-j", "2"))

    def start_server(self):
        self.server = self.record.spawn("serve", "-j", "2", "--listen", f"unix:{self.address}")

    def kill(self, process):
        process.kill()
        assert process.wait() == -signal.SIGKILL, f"{process.args[1]} had exited with {process.returncode}"
        self.record.look_at_deliveries()
        if process is self.server:
            self.start_server()
        else:
            self.workers.remove(process)
            self.start_worker()

    def submit(self, kill_at=None, wide=False):
        """`kill_at` is a share of the time that a submission takes. True if the kill came in time."""
        self.batches += 1
        began = time.monotonic()
        submitter = self.record.spawn("submit", *POLICY, "--deliver", self.record.folder, "-",
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        submitter.stdin.write(manifest(self.batches, wide))
        submitter.stdin.close()
        if kill_at is not None:
            time.sleep(kill_at * self.submit_s)
            submitter.kill()
        self.record.acknowledged.update((int(line), self.batches) for line in submitter.stdout if line.endswith(b"\n"))
        assert submitter.wait() in (0, -signal.SIGKILL), f"submit exited with {submitter.returncode}"
        if kill_at is None:
            self.submit_s = time.monotonic() - began
        return submitter.returncode != 0

    def connect(self):
        assert self.server.poll() is None, f"serve exited with {self.server.returncode}"
        with socket.socket(socket.AF_UNIX) as stream:
            return stream.connect_ex(self.address) == 0 and stream.dup()

    def post(self, kill_at=None):
        """The same over HTTP. The server is killed at that share of the time, or at once if it answers before."""
        self.batches += 1
        connection = http.client.HTTPConnection("localhost")
        connection.sock = wait_for(self.connect, "the server listens", 0.02)
        connection.sock.settimeout(PATIENCE_S)
        connection.request("GET", "/healthz")  # so that its start is not in the time
        connection.getresponse().read()
        began = time.monotonic()
        connection.request("POST", "/v1/jobs", manifest(self.batches), {"Authorization": f"Bearer {self.token}"})
        select.select([connection.sock], [], [], PATIENCE_S if kill_at is None else kill_at * self.post_s)
        if kill_at is None:
            self.post_s = time.monotonic() - began
        else:
            self.kill(self.server)
        try:
            answer = json.load(connection.getresponse())
            assert "jobs" in answer, answer
            self.record.acknowledged.update((job["id"], self.batches) for job in answer["jobs"])
        except (ConnectionError, http.client.HTTPException):
            assert kill_at is not None, "the server hung up"
        connection.close()

    def processes(self, query):
        pids = self.record.query(query)
        return [process for process in [*self.workers, self.server] if (process.pid,) in pids]

    def kill_in_a_delivery(self):
        """True if the kill came while files were being written."""
        folder = self.record.folder / "wide"
        self.submit(wide=True)
        job = self.record.query("SELECT max(id) FROM results WHERE name = 'wide'")[0][0]
        owners = f"SELECT CAST(owner AS INTEGER) FROM outbox WHERE job_id = {job} AND owner IS NOT NULL"
        whole = folder / str(job)

        def has_begun():
            """.partial may be an earlier job's, left by the kill before."""
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                return whole.exists() or (folder / ".partial/batch").read_text() == f"{self.batches}\n"

        wait_for(has_begun, "a delivery", 0.002)
        victims = self.processes(owners)
        for victim in victims:
            victim.send_signal(signal.SIGSTOP)  # so that nobody takes over before we have looked
        in_time = bool(victims) and not whole.exists()
        for victim in victims:
            self.kill(victim)
        return in_time

    def remotely(self, *arguments):
        wait_for(self.connect, "the server listens", 0.02).close()
        return subprocess.Popen([self.record.sandbatch, *arguments, "--server", f"unix:{self.address}"],
                                env={**os.environ, "SANDBATCH_TOKEN": self.token}, stdout=subprocess.PIPE)

    def kill_in_a_build(self):
        """True if the kill came while a step of a new image was running."""
        self.batches += 1
        self.recipe += 1
        ids = self.record.run("submit", *POLICY, "--deliver", self.record.folder,
                              self.projects.manifest(self.batches, self.recipe)).split()
        self.record.acknowledged.update((int(job), self.batches) for job in ids)
        self.clients[self.batches] = None
        step = f"job WHERE id IN (SELECT setup_id FROM job_setups WHERE job_id IN ({', '.join(ids)}))"
        wait_for(lambda: self.record.count(f"{step} AND status <> 'queued'"), "a build", 0.02)
        victims = self.processes(f"SELECT CAST(owner AS INTEGER) FROM {step} AND status = 'running'")
        for victim in victims:
            self.kill(victim)
        return bool(victims)

    def kill_under_a_remote_client(self):
        """The server dies as soon as it has stored the jobs, so its answer may be lost. `run` must carry on."""
        self.batches += 1
        wait_for(lambda: not self.record.count("job WHERE name = 'cached' AND finished_ms IS NULL"), "a cache", 0.05)
        client = self.remotely("run", "--json", self.projects.manifest(self.batches, self.recipe))
        self.clients[self.batches] = client
        stored = f"label WHERE text = 'batch={self.batches}'"
        wait_for(lambda: client.poll() is not None or self.record.count(stored), "a remote submission", 0.002)
        self.kill(self.server)

    def resume(self, run):
        """The first try, on the server or here, is killed at some point. Gives the second."""
        arguments = ["resume", "--quiet", str(run)]
        with self.remotely(*arguments) if run % 2 else self.record.spawn(*arguments, stdout=subprocess.PIPE) as first:
            time.sleep(self.dice.random() * 2 * self.submit_s)
            first.kill()
        return self.record.spawn(*arguments, stdout=subprocess.DEVNULL)

    def repair_projects(self):
        """Resumes each project once its run and its remote client have ended."""
        for batch, client in list(self.clients.items()):
            ended = self.record.query(f"""SELECT id FROM runs WHERE finished_at IS NOT NULL AND id IN (
                SELECT run_id FROM label JOIN job ON id = job_id WHERE text = 'batch={batch}')""")
            if client and client.poll() is not None:
                assert client.returncode == 1, f"a remote run exited with {client.returncode}"
                self.record.told[batch] = [json.loads(line) for line in client.stdout]
                self.clients[batch] = None
            elif ended and not client:
                del self.clients[batch]
                self.resumers[batch] = self.resume(ended[0][0])
        for batch, resumer in list(self.resumers.items()):
            if resumer.poll() is not None:
                assert resumer.returncode == 0, f"resume exited with {resumer.returncode}"
                del self.resumers[batch]

    def kill_one(self, victim):
        choice, share = self.dice.random(), self.dice.random()
        if victim == "worker":
            time.sleep(share * 0.2)
            self.kill(self.workers[int(choice * WORKERS)])
        elif victim == "server":
            self.post(kill_at=share * 2)
        elif victim == "remote":
            self.kill_under_a_remote_client()
        elif victim == "builder":
            assert any(self.kill_in_a_build() for _ in range(10)), "no kill hit a build, so this showed nothing"
        elif victim == "deliverer":
            assert any(self.kill_in_a_delivery() for _ in range(10)), "no kill hit a delivery, so this showed nothing"
        else:
            share = 0.5 + share / 2  # the first half goes to starting the program
            while not self.submit(kill_at=share):
                share *= 0.6  # each miss adds jobs, and so time
        self.kills[victim] += 1

    def run(self, jobs, kills):
        first, *others = VICTIMS * (kills // len(VICTIMS))  # a remote client needs a builder's project before it
        victims = [first, *self.dice.sample(others, len(others))]
        self.submit()
        for _ in range(WORKERS):
            self.start_worker()
        self.start_server()
        finished, progressed_at = 0, time.monotonic()
        while True:
            [(stored, now_finished)] = self.record.query("SELECT count(*), count(finished_ms) FROM job")
            if now_finished > finished:
                finished, progressed_at = now_finished, time.monotonic()
            assert time.monotonic() - progressed_at < PATIENCE_S, "the queue is stuck"
            self.repair_projects()
            killed = sum(self.kills.values())
            # Most kills submit a batch, so room is left for those.
            wanted = jobs - 5 * (kills - killed)
            if killed < kills and finished >= min(stored - 1, (killed + 1) * (jobs - 2 * BACKLOG) / kills):
                self.kill_one(victims[killed])
            elif stored < wanted and stored - finished < BACKLOG:
                self.dice.choice([self.submit, self.post])()
            elif stored > finished or self.clients or self.resumers:
                time.sleep(0.05)
            else:
                return

    def stop(self):
        for client in filter(None, [*self.clients.values(), *self.resumers.values()]):
            client.kill()
        processes = [*self.workers, *filter(None, [self.server])]
        for process in processes:
            process.terminate()
        # One that had only just started may not have had its handler yet.
        codes = [process.wait(PATIENCE_S) for process in processes]
        assert set(codes) <= {0, -signal.SIGTERM}, f"workers exited with {codes}"
        self.record.run("work", "--drain")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help=f"times {JOBS} jobs and {KILLS} kills")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--home", type=Path, help="an empty folder for the store, which is kept")
    parser.add_argument("--then-damage", action="store_true", help="end by showing that each check can fail")
    options = parser.parse_args()
    sandbatch = os.environ.get("SANDBATCH", Path(__file__).resolve().parents[2] / "build-test/bin/sandbatch")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    with tempfile.TemporaryDirectory(prefix="sandbatch-chaos-") as name:
        scratch = Path(name).resolve()
        record = Record(sandbatch, (options.home or scratch / "home").resolve(), scratch / "delivered")
        chaos = Chaos(record, scratch, options.seed)
        try:
            chaos.run(round(JOBS * options.scale), round(KILLS * options.scale))
        finally:
            chaos.stop()
        record.check()
        print(f"{record.summary()}; kills: {chaos.kills}")
        if options.then_damage:
            record.check_the_checks()


if __name__ == "__main__":
    main()
